#include "numerics/random.hpp"

#include <cmath>
#include <utility>

#include "contract/contract.hpp"
#include "contract/host.hpp"

namespace dlops::test::contract {
namespace {

std::uint32_t low_word(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
std::uint32_t high_word(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); }

Key philox_key(const RandomKey& key, Purpose purpose) {
  const std::int64_t call = number(key.call);
  const Words words =
      philox({low_word(call), high_word(call), key.layer, static_cast<std::uint32_t>(purpose)},
             {low_word(key.seed), high_word(key.seed)});
  return {words[0], words[1]};
}

/// The upper half of a 128-bit product whose `small` factor fits in one word.
std::uint64_t upper_product(std::uint32_t low, std::uint32_t high, std::uint64_t small) {
  return ((high * small) + high_word(low * small)) >> 32;
}

}  // namespace

Words philox(Words counter, Key key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t left = counter[0] * std::uint64_t{0xD2511F53};
    const std::uint64_t right = counter[2] * std::uint64_t{0xCD9E8D57};
    counter = {high_word(right) ^ counter[1] ^ key[0], low_word(right),
               high_word(left) ^ counter[3] ^ key[1], low_word(left)};
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return counter;
}

std::vector<std::uint32_t> random_words(const RandomKey& key, Purpose purpose, std::int64_t count) {
  const Key derived = philox_key(key, purpose);
  std::vector<std::uint32_t> words;
  for (std::int64_t block = 0; 4 * block < count; ++block) {
    const Words drawn = philox({low_word(block), high_word(block), 0, 0}, derived);
    words.insert(words.end(), drawn.begin(), drawn.end());
  }
  return words;
}

std::vector<bool> kept_elements(const Dropout& op) {
  const Key key = philox_key(op.key, Purpose::dropout);
  const double threshold = std::floor(number(op.p) * 0x1p32);
  const bool has_steps = op.axes != DropoutAxes::sample;
  const std::int64_t features = extent(op.x, has_steps ? 2 : 1, op.x.rank());
  const std::int64_t second_size = has_steps ? op.x.size(1) : 1;
  std::vector<bool> kept(op.x.numel());
  for (std::int64_t i = 0; i < op.x.numel(); ++i) {
    const std::int64_t feature = i % features;
    std::int64_t sample = i / features / second_size;
    std::int64_t step = i / features % second_size;
    if (op.axes == DropoutAxes::step_sample) std::swap(sample, step);
    sample += number(op.first_sample);
    step += number(op.first_step);
    const Words words =
        philox({low_word(feature / 4), low_word(step), low_word(sample), high_word(sample)}, key);
    kept[i] = words[feature % 4] >= threshold;
  }
  return kept;
}

std::vector<std::int64_t> shuffled(std::vector<std::int64_t> values, const RandomKey& key) {
  const auto words = random_words(key, Purpose::shuffle, 4 * std::ssize(values));
  for (std::int64_t i = std::ssize(values) - 1; i >= 1; --i) {
    std::swap(values[i], values[upper_product(words[4 * i], words[(4 * i) + 1], i + 1)]);
  }
  return values;
}

void compute(const Dropout& op) {
  const std::vector<bool> kept = kept_elements(op);
  const float scale = f32(1 / (1 - number(op.p)));
  for (std::int64_t i = 0; i < op.x.numel(); ++i) {
    put(op.y, i, kept[i] ? op.x.data<float>()[i] * scale : 0.0F);
  }
}

void compute(const FillUniform& op, const Precision& precision) {
  const auto words = random_words(op.key, Purpose::uniform, op.out.numel());
  const float low = f32(op.low);
  const float high = f32(op.high);
  const DType dtype = precision.dtype_of("out");
  const float end = nearest(dtype, high);
  float last = nearest(dtype, low);
  for (float gap = std::abs(end) + 1; nearest(dtype, end - gap) < end; gap /= 2)
    last = std::max(last, nearest(dtype, end - gap));
  for (std::int64_t i = 0; i < op.out.numel(); ++i) {
    const float value = std::fma(static_cast<float>(words[i] >> 8) * 0x1p-24F, high - low, low);
    op.out.data<float>()[i] = is_narrow(dtype)
                                  ? std::min(value, last)
                                  : (value >= high ? std::nextafter(high, low) : value);
  }
}

void compute(const FillNormal& op) {
  const auto words = random_words(op.key, Purpose::normal, op.out.numel());
  for (std::int64_t i = 0; i < op.out.numel(); ++i) {
    const auto [first, second] = numerics::box_muller(words[i / 2 * 2], words[(i / 2 * 2) + 1]);
    op.out.data<float>()[i] = std::fma(i % 2 == 0 ? first : second, f32(op.stddev), f32(op.mean));
  }
}

}  // namespace dlops::test::contract
