#include "decode/request.h"

#include <algorithm>
#include <stdexcept>

namespace ssd {

void check_request(const Request& request, const ModelLimits& target, bool has_stepped_draft) {
  const auto require = [](bool condition, const char* problem) {
    if (!condition) {
      throw std::invalid_argument(problem);
    }
  };
  const SpeculationOptions& options = request.speculation;
  const std::vector<Layout>& layouts = request.threads.layouts;
  require(!request.prompt.empty() && length_of(request.prompt) < target.context,
          "the prompt is empty or leaves no room for a reply");
  require(target.knows(request.prompt), "the prompt holds a token that the model does not have");
  require(options.mode != Mode::Ssd || has_stepped_draft, "that mode needs a draft model");
  require(request.max_tokens >= 0 &&
              std::min({options.lookahead, options.tree_width, options.branches,
                        options.accept_top_k, request.threads.target_alone, length_of(layouts)}) >=
                  1 &&
              options.lookahead <= kMaxLookahead && options.branches <= kMaxBranches &&
              options.saguaro_c >= 0 && options.saguaro_c <= 1,
          "a number in the request is out of range");
  require(std::ranges::all_of(layouts,
                              [](const Layout& layout) {
                                return std::min(layout.target_threads, layout.draft_threads) >= 1;
                              }),
          "a model has no thread");
  require(options.mode != Mode::Auto || !std::ranges::all_of(layouts, &Layout::overlapped),
          "there is no layout in which the target can run alone");
}

} // namespace ssd
