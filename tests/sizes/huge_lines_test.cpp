// Sum, LogSoftmax and the losses, on many short lines and on few long ones.

#include "sizes/huge.hpp"
#include "support/throws.hpp"

namespace dlops::test {
namespace {

using enum DType;

void run_lines(Piece& piece, const Dims& shape, int axis) {
  Dims sums = shape;
  sums[axis] = 1;
  const TensorView x = piece.normal(shape, bf16);
  const TensorView y = piece.output("y", shape, bf16);
  piece.run(Sum{x, piece.output("sums", sums, bf16)});
  piece.run(LogSoftmaxForward{x, y, axis});
  piece.run(LogSoftmaxBackward{y, x, piece.output("grad_x", shape, bf16), axis});
}

HUGE_TEST_CASE("Sum and LogSoftmax go along the rows of a huge tensor") {
  const std::int64_t elements = 2 * boundary(stream);
  for (const std::int64_t length :
       {std::int64_t{2}, std::int64_t{1030}, (elements / 4096) + 1, (elements / 8) + 5}) {
    INFO("rows of " << length);
    check_by_parts(stream, past(elements, length),
                   [&](Piece& piece) { run_lines(piece, {along, length}, 1); });
  }
}

HUGE_TEST_CASE("Sum and LogSoftmax go down the columns of a huge tensor") {
  for (const std::int64_t length : {17, 1030}) {
    INFO("columns of " << length);
    check_by_parts(stream, past(2 * boundary(stream), length),
                   [&](Piece& piece) { run_lines(piece, {length, along}, 0); });
  }
}

HUGE_TEST_CASE("Sum adds all of a huge tensor") {
  check_by_parts(stream, past(2 * boundary(stream), 32), [](Piece& piece) {
    const TensorView x = piece.normal({along, 32}, bf16);
    piece.run(Sum{x, piece.total("all", {})});
    piece.run(Sum{x, piece.total("columns", {32})});
  });
}

HUGE_TEST_CASE("LogSoftmax and CrossEntropy take one huge line") {
  // All but the last logits are so low that they add nothing to a sum.
  constexpr std::int64_t live = 1024;
  const auto results_for = [&](std::int64_t size) {
    const Tensor x{{size}, f32, stream}, y{{size}, f32, stream}, gradient{{size}, f32, stream};
    const Tensor label{{}, i64, stream}, loss{{}, f32, stream};
    std::vector<std::uint64_t> checksums;
    const auto note = [&](const TensorView& line) {
      checksums.push_back(checksum(stream, line.slice(0, 0, live)));
      checksums.push_back(checksum(stream, last(line, 2 * live)));
    };
    run(stream, Fill{x, -200});
    run(stream, FillNormal{last(x, live)});
    run(stream, Fill{y, nan});
    run(stream, LogSoftmaxForward{x, y});
    note(y);

    run(stream, Fill{label, static_cast<double>(size - 3)});
    run(stream, Fill{gradient, nan});
    run(stream, CrossEntropy{x, label, loss, gradient});
    note(gradient);
    CHECK(to_vector<float>(stream, loss)[0] == -to_vector<float>(stream, last(y, 3))[0]);
    run(stream, Fill{gradient, nan});
    run(stream, NllLoss{y, label, loss, gradient});
    note(gradient);
    checksums.push_back(checksum(stream, loss));

    run(stream, Fill{x, nan});
    run(stream, LogSoftmaxBackward{y, gradient, x});
    note(x);
    return checksums;
  };
  CHECK(results_for(boundary(stream) + live) == results_for(2 * live));
}

HUGE_TEST_CASE("CrossEntropy takes a huge batch") {
  for (const std::int64_t classes : {17, 1030}) {
    INFO(classes << " classes");
    check_by_parts(stream, past(boundary(stream), classes), [&](Piece& piece) {
      piece.run(CrossEntropy{piece.normal({along, classes}, f32),
                             piece.integers({along}, 0, classes), piece.total("loss", {}),
                             piece.output("grad_logits", {along, classes}, f32), Reduction::sum});
    });
  }
  check_by_parts(stream, past(boundary(stream), 130), [](Piece& piece) {
    piece.run(CrossEntropy{piece.normal({along, 130}, bf16), piece.uniform({along, 130}, bf16),
                           piece.output("loss", {along}, f32),
                           piece.output("grad_logits", {along, 130}, bf16), Reduction::none});
  });
}

HUGE_TEST_CASE("NllLoss takes a huge number of labels, and names a bad one at their end") {
  check_by_parts(stream, past(boundary(stream), 1), [](Piece& piece) {
    const TensorView input = piece.normal({along, 2}, bf16);
    const TensorView labels = piece.integers({along}, 0, 2);
    piece.run(NllLoss{input, labels, piece.total("loss", {}),
                      piece.output("grad_input", {along, 2}, bf16), Reduction::sum});

    piece.run(Fill{last(labels, 1), 2});
    const NllLoss bad{input, labels, piece.filled({}, f32, 0)};
    const auto error = thrown_by<IndexError>([&] {
      piece.run(bad);
      piece.stream().synchronize();
    });
    CHECK(error.position() == piece.size() - 1);
  });
}

HUGE_TEST_CASE("MseLoss and BceWithLogits take huge tensors") {
  check_by_parts(stream, past(boundary(stream), 1), [](Piece& piece) {
    const TensorView input = piece.normal({along}, f32);
    const TensorView target = piece.uniform({along}, f32);
    piece.run(MseLoss{input, target, piece.total("loss", {}),
                      piece.output("grad_input", {along}, f32), Reduction::sum});
    piece.run(MseLoss{input, target, piece.output("terms", {along}, f32), {}, Reduction::none});
  });
  check_by_parts(stream, past(2 * boundary(stream), 32), [](Piece& piece) {
    BceWithLogits op{.logits = piece.normal({along, 32}, bf16),
                     .target = piece.uniform({along, 32}, bf16),
                     .loss = piece.total("loss", {}),
                     .grad_logits = piece.output("grad_logits", {along, 32}, bf16),
                     .reduction = Reduction::sum,
                     .pos_weight = piece.uniform({32}, f32)};
    piece.run(op);
    op.loss = piece.output("terms", {along, 32}, f32);
    op.grad_logits = {};
    op.reduction = Reduction::none;
    piece.run(op);
  });
}

}  // namespace
}  // namespace dlops::test
