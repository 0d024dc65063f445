#include "lowering/backend.h"

#include "executable/entry.h"

namespace tarry::lowering {

proto::Recipe Backend::recipe(const Options& options) const {
  proto::Recipe recipe;
  recipe.set_build(cache::kBuildId);
  recipe.set_triple(target_.triple);
  recipe.set_processor(target_.processor);
  recipe.set_features(target_.features);
  recipe.set_donate(options.donate);
  if (options.room != kBoundlessRoom) recipe.set_memory_budget(budget_within(options.room));
  return recipe;
}

Options options_of(const proto::Recipe& recipe) {
  return {.donate = recipe.donate(),
          .room = recipe.memory_budget() > 0 ? recipe.memory_budget() : kBoundlessRoom};
}

}  // namespace tarry::lowering
