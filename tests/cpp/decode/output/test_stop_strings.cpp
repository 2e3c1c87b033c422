#include "check.h"
#include "decode/output/stop_strings.h"

namespace ssd::test {
namespace {

TEST(no_part_of_a_match_leaks) {
  StopStrings stops({"</end>"});
  CHECK(stops.add("one <") == "one ");
  CHECK(stops.add("/en").empty() && !stops.matched());
  CHECK(stops.add("d> two").empty() && stops.matched());
  CHECK(stops.release().empty());
}

TEST(a_near_match_is_released) {
  StopStrings stops({"aab"});
  CHECK(stops.add("aa").empty());
  CHECK(stops.add("a") == "a");
  CHECK(stops.add("ca") == "aac");
  CHECK(stops.release() == "a" && !stops.matched());
}

TEST(the_earliest_match_wins) {
  StopStrings stops({"cd", "bcde"});
  CHECK(stops.add("abcdef") == "a");
}

} // namespace
} // namespace ssd::test
