#include "decodelab/results/store/queues.h"

#include "decodelab/base/errors.h"
#include "decodelab/results/store/checksum.h"

namespace decodelab {

fs::path SaveQueue(const ResultsFolder& folder, const SetIndex& index,
                   std::span<const PromptId> order) {
  Json prompts = Json::array();
  for (const PromptId& id : order) prompts.push_back({id.input, id.prompt});
  const std::string text = DumpJson(WithChecksum({{"prompts", std::move(prompts)}}));
  fs::create_directories(folder.queues());
  fs::path file =
      folder.queues() / fmt::format("{}-{:.16}.json", index.experiment, Hasher().Bytes(text).Hex());
  WriteFile(file, text + '\n');
  return file;
}

std::set<PromptId> PromptsAheadOfTurn(const ResultsFolder& folder, const SetIndex& index,
                                      const std::set<PromptId>& unfinished) {
  std::set<PromptId> ahead;
  std::set<PromptId> in_turn;
  std::error_code missing;
  for (const fs::path& file : fs::directory_iterator(folder.queues(), missing)) {
    if (!file.filename().string().starts_with(index.experiment)) continue;
    Json queue = TryParseJson(ReadFile(file));
    if (!queue.contains("checksum") || !RemoveChecksum(queue)) {
      Refuse("{} is damaged; run the experiment again, or delete it", file.string());
    }
    bool is_in_turn = true;
    for (const Json& prompt : queue.at("prompts")) {
      const PromptId id{prompt.at(0), prompt.at(1)};
      is_in_turn = is_in_turn && !unfinished.contains(id);
      (is_in_turn ? in_turn : ahead).insert(id);
    }
  }
  std::erase_if(ahead, [&](const PromptId& id) { return in_turn.contains(id); });
  return ahead;
}

}  // namespace decodelab
