#include "kernels/self_check.h"
#include "kernels/support.h"

namespace ssd::test {
namespace {

TEST_CASE("scans follow their definition on every instruction set" * needs_kernels()) {
  for (const kernels::KernelSet* set : native_sets()) {
    for (const auto& [key_size, value_size] : {std::pair{128, 128}, {16, 64}, {5, 48}}) {
      CHECK(kernels::scans_rightly(*set, key_size, value_size, true));
      CHECK(kernels::scans_rightly(*set, key_size, value_size, false));
    }
  }
}

TEST_CASE("the self check notices a scan that does not correct" * needs_kernels()) {
  kernels::KernelSet wrong = *kernels::native_kernels();
  wrong.scan = [](const kernels::ScanTask& task) {
    kernels::ScanTask other = task;
    other.corrects = false;
    kernels::native_kernels()->scan(other);
  };
  CHECK(!kernels::scans_rightly(wrong, 128, 128, true));
}

} // namespace
} // namespace ssd::test
