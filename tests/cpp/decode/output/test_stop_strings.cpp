#include <doctest/doctest.h>

#include "decode/output/stop_strings.h"

namespace ssd::test {
namespace {

TEST_CASE("no part of a match leaks") {
  StopStrings stops({"</end>"});
  REQUIRE(stops.add("one <") == "one ");
  REQUIRE(stops.add("/en").empty());
  REQUIRE(!stops.matched());
  REQUIRE(stops.add("d> two").empty());
  REQUIRE(stops.matched());
  REQUIRE(stops.release().empty());
}

TEST_CASE("a near match is released") {
  StopStrings stops({"aab"});
  REQUIRE(stops.add("aa").empty());
  REQUIRE(stops.add("a") == "a");
  REQUIRE(stops.add("ca") == "aac");
  REQUIRE(stops.release() == "a");
  REQUIRE(!stops.matched());
}

TEST_CASE("the earliest match wins") {
  StopStrings stops({"cd", "bcde"});
  REQUIRE(stops.add("abcdef") == "a");
}

} // namespace
} // namespace ssd::test
