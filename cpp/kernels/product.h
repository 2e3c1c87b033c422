// Packed weights times float columns, in two stages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/packed_matrix.h"
#include "kernels/team.h"
#include "platform/pages.h"

namespace ssd::kernels {

struct FloatColumns {
  const float* data;
  int depth;
  int count;
  std::size_t stride; // floats
};

// Rounds columns into `scratch`, once for each form that is asked for.
class Quantization final : public Stage {
public:
  Quantization(const FloatColumns& in, Scratch& scratch) : in_(in), scratch_(scratch) {}

  // Returns the form's number.
  int require(const InputKernels& kernels);
  [[nodiscard]] int count() const { return in_.count; }
  // Valid from this stage until the scratch's next use.
  [[nodiscard]] std::byte* column(int form, int index) const;

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  struct Form {
    const InputKernels* kernels;
    std::size_t offset;
    std::size_t column_bytes;
  };

  FloatColumns in_;
  Scratch& scratch_;
  std::vector<Form> forms_;
  std::size_t bytes_ = 0;
};

// The experts that each token uses. A token has one input column for all of them, or one for each.
struct Routing {
  const std::int32_t* experts = nullptr; // null for a plain product
  std::size_t token_stride = 0;
  int tokens = 0;
  int per_token = 0;
};

// Any number of matrices times the same columns.
class Product final : public Stage {
public:
  // What a product needs only while it runs, so that one serves them all.
  class Workspace {
    friend class Product;

    // One matrix or expert, and the columns that meet it. Its items are its panels.
    struct Job {
      const PackedMatrix* matrix;
      int expert;
      int first_column;
      int column_count;
      int end_item;
    };

    std::vector<Job> jobs_;
    std::vector<Column> columns_;
    std::vector<int> next_column_; // by expert
  };

  Product(Quantization& input, Workspace& workspace) : input_(input), workspace_(workspace) {}

  // out[column][row] is the sum over i of matrix[row][i] * input[column][i]. With a routing, there
  // is a column of results for each of each token's experts.
  void add(const PackedMatrix& matrix, float* out, const Routing& routing = {});

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;
  [[nodiscard]] Streams first_reads(int thread, int threads) const override;

private:
  struct Term {
    const PackedMatrix* matrix;
    int form;
    float* out;
    Routing routing;
  };

  void add_dense_job(const Term& term);
  void add_expert_jobs(const Term& term);
  void add_job(const PackedMatrix& matrix, int expert, int first_column, int column_count);
  void multiply(const Workspace::Job& job, int first_panel, int end_panel) const;

  Quantization& input_;
  Workspace& workspace_;
  std::vector<Term> terms_;
};

} // namespace ssd::kernels
