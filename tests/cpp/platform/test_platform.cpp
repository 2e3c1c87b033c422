#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <set>

#include "platform/deep_stack.h"
#include "platform/machine.h"
#include "platform/pages.h"
#include "platform/paths.h"
#include "platform/socket.h"
#include "platform/threads.h"

namespace ssd::test {
namespace {

using namespace std::chrono_literals;

// NOLINTNEXTLINE(misc-no-recursion): it is meant to use up stack
int recurse(int depth) {
  std::array<volatile char, 1024> frame{};
  frame.back() = 1;
  return depth == 0 ? 0 : recurse(depth - 1) + frame.back();
}

TEST_CASE("a deep stack holds what a usual one cannot and hands on errors") {
  int depth = 0;
  run_on_deep_stack(std::size_t{64} << 20, [&] { depth = recurse(20'000); });
  REQUIRE(depth == 20'000);
  REQUIRE_THROWS_AS(run_on_deep_stack(1, [] { throw std::range_error(""); }), std::range_error);
}

TEST_CASE("pages are zeroed and stay usable when released") {
  constexpr std::size_t kBytes = std::size_t{3} << 20;
  const Pages pages = allocate_pages(kBytes);
  const std::span all(pages.get(), kBytes);
  REQUIRE(std::ranges::count(all, std::byte{}) == kBytes);
  std::ranges::fill(all, std::byte{7});
  release_pages(all.subspan(100, kBytes - 200));
  all[kBytes / 2] = std::byte{9};
  REQUIRE(all[kBytes / 2] == std::byte{9});
  REQUIRE(all[99] == std::byte{7});
  REQUIRE(all[kBytes - 100] == std::byte{7});
}

TEST_CASE("a thread can be pinned to each of its CPUs" *
          doctest::skip(cpus_of_this_thread().empty())) {
  for (const int cpu : cpus_of_this_thread()) {
    const auto pinned = [&] {
      pin_this_thread(std::array{cpu});
      pin_this_thread({});
      return cpus_of_this_thread();
    };
    REQUIRE(std::async(std::launch::async, pinned).get() == std::vector{cpu});
  }
}

TEST_CASE("the cores have each allowed CPU once" *
          doctest::skip(processor_cores().empty() || cpus_of_this_thread().empty())) {
  std::multiset<int> listed;
  for (const ProcessorCore& core : processor_cores()) {
    listed.insert(core.cpus.begin(), core.cpus.end());
  }
  REQUIRE(std::ranges::equal(listed, cpus_of_this_thread()));
  REQUIRE(available_memory() > 0);
}

TEST_CASE("a narrow path holds UTF-8") {
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  const std::u8string name = (folder / u8"ssd-modèle-模型.test").u8string();
  std::ofstream(std::filesystem::path(name)) << "five!";
  REQUIRE(std::filesystem::file_size(file_path({name.begin(), name.end()})) == 5);
  std::filesystem::remove(name);
}

TEST_CASE("a local socket gets a port and gives up waiting") {
  const Socket listener = Socket::listen_locally();
  REQUIRE(listener.port() > 0);
  REQUIRE(listener.port() != Socket::listen_locally().port());
  REQUIRE(!listener.accept(10ms));
}

} // namespace
} // namespace ssd::test
