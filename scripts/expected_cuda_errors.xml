<?xml version="1.0" encoding="utf-8"?>
<!-- This error is CUDA's only way to say that a blocking stream is being captured. -->
<ComputeSanitizerOutput>
  <record>
    <kind>Api</kind>
    <what>
      <api>cuStreamIsCapturing</api>
      <result>906</result>
    </what>
  </record>
</ComputeSanitizerOutput>
