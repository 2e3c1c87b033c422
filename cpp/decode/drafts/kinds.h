// The kinds of draft. Each has one source file, and is registered here.
#pragma once

#include "decode/cache/prompt_store.h"
#include "decode/drafts/draft.h"

namespace ssd {

struct VocabularyPair {
  const Vocabulary& target;
  const Vocabulary& draft;
};

// Each keeps what belongs to one model, and may be null.
struct Stores {
  PromptStore* target = nullptr;
  PromptStore* draft = nullptr;
};

// A `store` keeps the draft's own texts, and may be null.
std::unique_ptr<Draft> make_draft_model(Model& model, const ModelLimits& target,
                                        PromptStore* store = nullptr);
std::unique_ptr<Draft> make_cross_vocabulary_draft(Model& model, const VocabularyPair& vocabularies,
                                                   PromptStore* store = nullptr);
std::unique_ptr<Draft> make_head(Model& head);
std::unique_ptr<Draft> make_forced_tokens();
std::unique_ptr<Draft> make_lookup();
std::unique_ptr<Draft> make_runners_up();
std::unique_ptr<Draft> make_rejected_branches();
std::unique_ptr<Draft> make_neighbours(const ModelLimits& target, PromptStore* targets_store);

// `draft_model` may be null. `vocabularies` is given only if the two models' differ.
inline Drafts make_drafts(const Model& target, Model* draft_model,
                          const std::optional<VocabularyPair>& vocabularies = std::nullopt,
                          Stores stores = {}) {
  Drafts drafts;
  if (draft_model != nullptr && draft_model->limits().head != Head::None) {
    drafts.push_back(make_head(*draft_model));
  } else if (draft_model != nullptr && vocabularies) {
    drafts.push_back(make_cross_vocabulary_draft(*draft_model, *vocabularies, stores.draft));
  } else if (draft_model != nullptr) {
    drafts.push_back(make_draft_model(*draft_model, target.limits(), stores.draft));
  }
  drafts.push_back(make_forced_tokens());
  drafts.push_back(make_lookup());
  drafts.push_back(make_runners_up());
  drafts.push_back(make_rejected_branches());
  drafts.push_back(make_neighbours(target.limits(), stores.target));
  return drafts;
}

} // namespace ssd
