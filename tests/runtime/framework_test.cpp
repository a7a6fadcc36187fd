#include <dlpack/dlpack.h>
#include <array>

#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

DLTensor described_matrix(float* data, std::int64_t* shape) {
  return {.data = data,
          .device = {kDLCPU, 0},
          .ndim = 2,
          .dtype = {kDLFloat, 32, 1},
          .shape = shape,
          .strides = nullptr,
          .byte_offset = 0};
}

TEST_CASE("A DLPack tensor becomes a view of the same memory", "[runtime][cpu]") {
  std::array<float, 8> values{};
  std::array<std::int64_t, 2> shape{2, 3};
  std::array<std::int64_t, 2> strides{1, 2};
  DLTensor tensor = described_matrix(values.data(), shape.data());
  CHECK(from_dlpack(tensor).strides() == Dims{3, 1});

  tensor.strides = strides.data();
  tensor.byte_offset = 2 * sizeof(float);
  const TensorView view = from_dlpack(tensor);
  CHECK(view.data<float>() == &values[2]);
  CHECK(view.shape() == Dims{2, 3});
  CHECK(view.strides() == Dims{1, 2});

  tensor.device = {kDLCUDAHost, 0};
  CHECK(from_dlpack(tensor).device() == Device::cpu());
  for (const DLDeviceType type : {kDLCUDA, kDLCUDAManaged}) {
    tensor.device = {type, 3};
    CHECK(from_dlpack(tensor).device() == Device::cuda(3));
  }
}

TEST_CASE("Every dtype goes to DLPack and back", "[runtime][cpu]") {
  std::array<double, 6> memory{};
  const std::pair<DType, DLDataTypeCode> codes[] = {
      {DType::f32, kDLFloat}, {DType::f16, kDLFloat}, {DType::bf16, kDLBfloat},
      {DType::f64, kDLFloat}, {DType::i32, kDLInt},   {DType::i64, kDLInt}};
  for (const auto& [dtype, code] : codes) {
    const TensorView view{memory.data(), dtype, Layout({3, 2}, {1, 3}), Device::cuda(1)};
    const auto tensor = to_dlpack<DLTensor>(view);
    CHECK(tensor.dtype.code == code);
    CHECK(tensor.device.device_type == kDLCUDA);
    const TensorView back = from_dlpack(tensor);
    CHECK(back.data() == view.data());
    CHECK(back.dtype() == dtype);
    CHECK(back.device() == view.device());
    CHECK(back.shape() == view.shape());
    CHECK(back.strides() == view.strides());
  }
}

TEST_CASE("A DLPack tensor that dlops cannot take is refused by name", "[runtime][cpu]") {
  float value = 0;
  std::array<std::int64_t, 9> shape{1, 1, 1, 1, 1, 1, 1, 1, 1};
  const auto changed = [&](const std::function<void(DLTensor&)>& change) {
    DLTensor tensor = described_matrix(&value, shape.data());
    change(tensor);
    return [tensor] { from_dlpack(tensor); };
  };
  check_throws<Unsupported>({"uint8"}, changed([](DLTensor& t) { t.dtype = {kDLUInt, 8, 1}; }));
  check_throws<Unsupported>({"lanes"}, changed([](DLTensor& t) { t.dtype.lanes = 4; }));
  check_throws<Unsupported>({"code", "99"}, changed([](DLTensor& t) { t.dtype.code = 99; }));
  check_throws<Unsupported>({"device", "10"},
                            changed([](DLTensor& t) { t.device = {kDLROCM, 0}; }));
  check_throws({"8"}, changed([](DLTensor& t) { t.ndim = 9; }));
}

DEVICE_TEST_CASE("A framework gives the stream and the scratch", "[runtime]") {
  const Device device = stream.device();
  std::size_t given = 0;
  bool has_memory = true;
  const Framework framework({
      .current_stream = [&](Device) { return stream.native_handle(); },
      .threads = [] { return 3; },
      .allocate = [&](std::size_t bytes, Device) -> std::shared_ptr<void> {
        if (!has_memory) return nullptr;
        given += bytes;
        const auto memory = std::make_shared<Tensor>(Dims{(bytes + 3) / 4}, DType::f32, stream);
        return {memory, memory->data()};
      },
  });
  CHECK(framework.stream(device).native_handle() == stream.native_handle());
  CHECK(&framework.stream(device).state() == &framework.stream(device).state());
  CHECK(framework.stream(Device::cpu()).threads() == 3);

  const Tensor x = Tensor::zeros({4, 5}, DType::f32, stream);
  const Tensor y = Tensor::zeros({5, 4}, DType::f32, stream);
  framework.run(device, Fill{x, 3});
  CHECK(given == 0);
  const Dropout staged{.x = x.transpose(), .y = y, .p = 0.0};
  framework.run(device, staged);
  CHECK(given == scratch_bytes(stream, staged));
  CHECK(given > 0);
  CHECK(to_vector<float>(stream, y) == std::vector<float>(20, 3));

  has_memory = false;
  check_throws<OutOfMemory>({"framework", "scratch"}, [&] { framework.run(device, staged); });
}

}  // namespace
}  // namespace dlops::test
