// Memory that the program got from CUDA itself.

#include "cuda/runtime.hpp"
#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

constexpr std::int64_t elements = 1 << 20;

TEST_CASE("Managed memory is an op's input, prefetched or not, and a transfer's host",
          "[cuda][gpu]") {
  const Stream stream{gpu()};
  void* memory = nullptr;
  require_success(cudaMallocManaged(&memory, 4 * elements));
  const AtScopeExit release{[&] { cudaFree(memory); }};
  const TensorView on_host{memory, DType::i32, Layout{{elements}}};
  const TensorView on_gpu{memory, DType::i32, Layout{{elements}}, gpu()};
  const Tensor copy = bytes_on(stream, 4 * elements);
  int prefetches = 0;
  require_success(cudaDeviceGetAttribute(&prefetches, cudaDevAttrConcurrentManagedAccess, 0));
  const Migration migration = prefetches != 0 ? Migration::prefetched : Migration::attached;

  for (const int value : {1, 2}) {
    fill_on_host(on_host, value);
    if (value == 2) CHECK(prefetch_managed(stream, on_gpu.slice(0, 3, elements)) == migration);
    run(stream, Copy{on_gpu, copy});
    CHECK(is_all(stream, copy, value));
  }
  CHECK(prefetch_managed(stream, on_gpu, Device::cpu()) == migration);
  run(stream, Fill{copy, 3});
  download(stream, copy, on_host);
  CHECK(on_host.data<std::int32_t>()[elements - 1] == 3);
  run(stream, Fill{on_gpu, 4});
  upload(stream, on_host, copy);
  CHECK(is_all(stream, copy, 4));
}

TEST_CASE("Host memory may be registered with CUDA wholly, partly or in pieces", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const Tensor device = bytes_on(stream, 4 * elements);
  const std::unique_ptr<std::int32_t[], decltype(&std::free)> memory{
      static_cast<std::int32_t*>(std::aligned_alloc(mebibyte, 4 * elements)), std::free};
  const TensorView host{memory.get(), {elements}};
  using Pieces = std::vector<std::pair<int, int>>;  // in quarters
  for (const Pieces& pieces :
       {Pieces{{0, 4}}, Pieces{{0, 1}}, Pieces{{3, 1}}, Pieces{{0, 1}, {3, 1}}, {{0, 2}, {2, 2}}}) {
    INFO(pieces.size() << " pieces, the first " << pieces[0].second << " quarters long");
    for (const auto& [first, length] : pieces)
      require_success(cudaHostRegister(&memory[first * elements / 4], length * elements, 0));
    const AtScopeExit release{[&] {
      for (const auto& [first, length] : pieces) cudaHostUnregister(&memory[first * elements / 4]);
    }};
    fill_on_host(host, 1);
    static_cast<void>(upload_async(stream, host, device));
    CHECK(is_all(stream, device, 1));
    run(stream, Fill{device, 2});
    download(stream, device, host);
    CHECK(std::count(&memory[0], &memory[elements], 2) == elements);
  }
}

TEST_CASE("A GPU's memory is refused as a transfer's host", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const Tensor first = bytes_on(stream, 4), second = bytes_on(stream, 4);
  const TensorView mislabelled{first.data<std::int32_t>(), {1}};
  check_throws({"upload", "host", "GPU's"}, [&] { upload(stream, mislabelled, second); });
}

TEST_CASE("cudaMallocAsync can serve as the pool's allocator", "[cuda][gpu]") {
  const Stream stream{gpu()}, other{gpu()};
  const MemoryPool pool = MemoryPool::of(gpu());
  int live = 0;
  const AtScopeExit restore{[&] { pool.set_allocator({}); }};
  pool.set_allocator(
      {.allocate =
           [&](std::size_t bytes, void* handle) {
             void* memory = nullptr;
             require_success(cudaMallocAsync(&memory, bytes, static_cast<cudaStream_t>(handle)));
             ++live;
             return memory;
           },
       .release =
           [&](void* memory, std::size_t, void* handle) {
             require_success(cudaFreeAsync(memory, static_cast<cudaStream_t>(handle)));
             --live;
           }});
  for (int round = 0; round < 20; ++round) {
    const Tensor result = bytes_on(other, 4 * elements);
    {
      const Tensor brief = tensor_of(stream, elements, round);
      other.wait(stream.record());
      run(other, Copy{brief, result});
    }
    tensor_of(stream, elements, -1);
    REQUIRE(is_all(other, result, round));
  }
  stream.synchronize();
  other.synchronize();
  CHECK(live == 0);
}

}  // namespace
}  // namespace dlops::test
