// The kinds of draft. Each has one source file, and is registered here.
#pragma once

#include "decode/drafts/draft.h"

namespace ssd {

// Throws std::invalid_argument for a model whose KV cache cannot fork.
std::unique_ptr<Draft> make_draft_model(Model& model, const ModelLimits& target);
std::unique_ptr<Draft> make_lookup();

// `draft_model` may be null.
inline Drafts make_drafts(const Model& target, Model* draft_model) {
  Drafts drafts;
  if (draft_model != nullptr) {
    drafts.push_back(make_draft_model(*draft_model, target.limits()));
  }
  drafts.push_back(make_lookup());
  return drafts;
}

} // namespace ssd
