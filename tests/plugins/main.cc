// decodelab with a user's own code that is awkward on purpose, for the command-line tests.
#include <cstdlib>
#include <numeric>
#include <sstream>

#include "decodelab/decodelab.h"

namespace dl = decodelab;

namespace {

const dl::Option<double> kEosBonus{"eos_bonus", 0, "Added to the logit of end-of-text."};
const dl::Option<int64_t> kConstantToken{"constant_token", 0, "The token that is always chosen."};

dl::Task<dl::Prefixes> Constant(dl::Search& search) {
  const auto token = static_cast<dl::Token>(search.settings().Get(kConstantToken));
  const auto step = [&](size_t, const dl::Prefix&, const dl::Distribution& next) {
    return next.Choose(token);
  };
  co_return co_await search.Unroll(1, step);
}

// Returns nothing for a prompt whose reference starts with a minus sign. In the tests' model a
// byte is its own token.
dl::Task<dl::Prefixes> Choosy(dl::Search& search) {
  const dl::Prefix followed = co_await search.Follow(search.reference());
  if (search.reference()[0] == '-') co_return dl::Prefixes();
  co_return dl::Prefixes(1, followed);
}

void EosBonus(std::span<float> logits, double bonus, const dl::History& history) {
  for (const dl::Token token : history.end_tokens) logits[token] += static_cast<float>(bonus);
}

std::optional<double> MeanOfTokenSums(const dl::SampleSet& set) {
  double sum = 0;
  for (const dl::Sample& sample : set.samples) {
    sum = std::accumulate(sample.token_model_logprobs.begin(), sample.token_model_logprobs.end(),
                          sum);
  }
  return sum / static_cast<double>(set.samples.size());
}

// A number from the prompt's record, times the cell's temperature.
std::optional<double> WarmLevel(const dl::SampleSet& set) {
  const std::optional<std::string> level = set.prompt.Field("meta.level");
  if (!level) return std::nullopt;
  return std::stod(*level) * set.settings.Get(dl::option::kTemperature);
}

// Undefined for a text that lacks the record's letter.
std::optional<double> PlaceOfLetter(const dl::Sample& sample, const dl::PromptInfo& prompt,
                                    const dl::Settings& /*settings*/) {
  const std::optional<std::string> letter = prompt.Field("letter");
  if (!letter || sample.text.find(*letter) == std::string::npos) return std::nullopt;
  return sample.text.find(*letter);
}

// Chooses the index that the record names, even if there is no such sample.
std::optional<size_t> AsTold(const dl::SampleSet& set) {
  const std::optional<std::string> index = set.prompt.Field("pick");
  if (!index) return std::nullopt;
  return std::stoul(*index);
}

const dl::Option<std::string> kLettersOf{"letters_of", "",
                                         "A field with the bytes that may occur."};

class OnlyLetters : public dl::ConstraintState, public std::enable_shared_from_this<OnlyLetters> {
 public:
  explicit OnlyLetters(const dl::ConstraintContext& context) : mask_(context.vocabulary->size()) {
    const std::string& letters = context.fields.at(context.settings.Get(kLettersOf));
    for (dl::Token token = 0; std::cmp_less(token, mask_.size()); ++token) {
      if (context.vocabulary->Bytes(token).find_first_not_of(letters) == std::string_view::npos) {
        mask_.Add(token);
      }
    }
  }
  [[nodiscard]] bool accepts() const override { return true; }
  [[nodiscard]] dl::TokenMask Allowed() const override { return mask_; }
  [[nodiscard]] Pointer After(dl::Token token) const override {
    return mask_.Has(token) ? shared_from_this() : nullptr;
  }

 private:
  dl::TokenMask mask_;
};

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Registers a metric or a scorer that is always 7 under each name that these variables list.
void AddSevens(dl::Registry& registry) {
  const auto seven = [](const auto&...) { return 7.0; };
  std::istringstream metrics(Environment("OWN_METRICS"));
  for (std::string name; metrics >> name;) registry.Add(dl::Metric{name, "Mine.", seven});
  std::istringstream scorers(Environment("OWN_SCORERS"));
  for (std::string name; scorers >> name;) registry.AddScorer({name, "Mine.", seven});
}

}  // namespace

int main(int argc, char** argv) {
  dl::Strategy constant{
      .name = "constant", .run = Constant, .size = dl::Size::kOne, .settings = {kConstantToken}};
  constant.fingerprint = Environment("STRATEGY_FINGERPRINT");
  dl::Transform eos_bonus(kEosBonus, EosBonus);
  eos_bonus.fingerprint = Environment("TRANSFORM_FINGERPRINT");

  dl::Registry registry = dl::BuiltinRegistry();
  registry.Add(constant).Add(eos_bonus);
  registry.Add(dl::Strategy{
      .name = "choosy", .run = Choosy, .size = dl::Size::kOne, .needs_reference = true});
  registry.Add(
      dl::Metric{"token_sum", "The mean sum of the tokens' log-probabilities.", MeanOfTokenSums});
  registry.Add(dl::Metric{.name = "warm_level", .compute = WarmLevel});
  registry.AddScorer({.name = "place_of_letter", .score = PlaceOfLetter});
  registry.AddSelector({.name = "as_told", .choose = AsTold});
  registry.AddConstraint(
      {.settings = {kLettersOf},
       .start = [](const auto& context) { return std::make_shared<OnlyLetters>(context); },
       .fields = [](const dl::Settings& own) { return dl::Strings{own.Get(kLettersOf)}; },
       .fingerprint = Environment("CONSTRAINT_FINGERPRINT")});
  AddSevens(registry);
  return dl::main(argc, argv, registry);
}
