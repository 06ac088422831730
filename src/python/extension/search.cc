// A strategy in Python: one coroutine of ours drives it, with one call a step.
//
// Python may keep any object for any time. So its prefixes hold no cache between steps, its
// distributions are copies, and a search that has ended refuses to be used.
#include <fmt/ranges.h>

#include "decodelab/decoding/engine/prefix.h"
#include "python/extension/convert.h"

namespace decodelab {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// The set and the prefix that something belongs to.
struct Owner {
  uint64_t set = 0;
  uint64_t prefix = 0;

  bool operator==(const Owner&) const = default;
};

struct PythonPrefix {
  Prefix prefix;
  Owner owner;
};

struct PythonCandidate {
  Candidate candidate;
  Owner owner;
};

struct PythonDistribution {
  std::shared_ptr<const Distribution> distribution;
  Owner owner;
  size_t vocabulary;

  [[nodiscard]] PythonCandidate Offer(const Candidate& candidate) const {
    return {candidate, owner};
  }
};

// The C++ side of decodelab.Search.
class SetInMaking {
 public:
  SetInMaking(Search& search, const Call& call) : search_(&search), call_(call) {}

  [[nodiscard]] const Search& search() const {
    if (search_ == nullptr) Refuse("this search is over; use it only inside its strategy");
    return *search_;
  }
  void End() { search_ = nullptr; }

  [[nodiscard]] Owner OwnerOf(const Prefix& prefix) const { return {number_, prefix.id()}; }
  [[nodiscard]] PythonPrefix Wrap(const Prefix& prefix) const { return {prefix, OwnerOf(prefix)}; }
  [[nodiscard]] const Prefix& Unwrap(const PythonPrefix& wrapped) const {
    if (wrapped.owner.set != number_) {
      Refuse("this prefix belongs to another search; each set grows its own from search.root");
    }
    return wrapped.prefix;
  }
  [[nodiscard]] const Prefix& Unfinished(const PythonPrefix& wrapped) const {
    if (Unwrap(wrapped).finished()) Refuse("this prefix is finished, so nothing follows it");
    return wrapped.prefix;
  }

  [[nodiscard]] PythonPrefix Extend(const PythonPrefix& parent, const PythonCandidate& next) const {
    const Prefix& prefix = Unfinished(parent);
    if (next.owner != parent.owner) {
      Refuse("this candidate comes from the distribution after another prefix");
    }
    const Search& running = search();
    // On another thread, a constraint would wait for ever for the strategy to let go of the lock.
    if (!call_.RunsOnThisThread()) Refuse("only the strategy's own thread may call search.extend");
    return Wrap(running.Extend(prefix, next.candidate));
  }

  // Those that the strategy waits for, or has returned.
  void SetPrefixes(const std::vector<PythonPrefix>& prefixes, bool waiting) {
    Prefixes checked;
    for (const PythonPrefix& each : prefixes) {
      checked.push_back(waiting ? Unfinished(each) : Unwrap(each));
    }
    prefixes_ = std::move(checked);
  }
  Prefixes TakePrefixes() { return std::exchange(prefixes_, {}); }

 private:
  static inline std::atomic<uint64_t> sets_made = 0;

  std::atomic<Search*> search_;
  const Call& call_;  // It lasts as long as the search.
  uint64_t number_ = ++sets_made;
  Prefixes prefixes_;
};

// However the set ends, Python must keep nothing of the engine's.
struct EndOfSet {
  SetInMaking& set;
  ~EndOfSet() { set.End(); }
};

// start(set) gives a function that takes the distributions that the strategy waits for, and returns
// whether it waits again.
Task<Prefixes> DriveStrategy(Search& search, Call* call, Held start, std::string who) {
  const auto set = std::make_shared<SetInMaking>(search, *call);
  const EndOfSet end{*set};
  const Held step = call->Invoke(who, [&] { return Hold((*start)(set)); });
  std::vector<PythonDistribution> distributions;
  while (call->Invoke(who, [&] { return nb::cast<bool>((*step)(std::move(distributions))); })) {
    const Prefixes prefixes = set->TakePrefixes();
    const auto copy = [&](size_t i, const Distribution& next) {
      return PythonDistribution{next.Copy(), set->OwnerOf(prefixes[i]), next.vocabulary()};
    };
    distributions = co_await search.Map(prefixes, copy);
  }
  co_return set->TakePrefixes();
}

void BindNoise(nb::module_& module) {
  nb::class_<Noise>(module, "Noise",
                    "Random numbers that depend only on their labels. Get one from search.noise.")
      .def("fork", &Noise::Fork, "label"_a, "Independent noise for each whole number from 0.")
      .def("uniform", &Noise::Uniform, "index"_a = 0, "A number strictly between 0 and 1.")
      .def("gumbel", &Noise::Gumbel, "index"_a = 0, "A standard Gumbel number.");
}

void BindPrefix(nb::module_& module) {
  using P = PythonPrefix;
  nb::class_<P>(module, "Prefix", "A continuation of the prompt, finished or not.")
      .def_prop_ro(
          "tokens", [](const P& p) { return p.prefix.tokens(); }, "The generated tokens.")
      .def_prop_ro(
          "length", [](const P& p) { return p.prefix.length(); }, "How many there are.")
      .def_prop_ro(
          "logprob", [](const P& p) { return p.prefix.logprob(); },
          "Their log-probability, after the transforms.")
      .def_prop_ro(
          "finished", [](const P& p) { return p.prefix.finished(); },
          "Whether an end token, a stop string or the length limit has ended it.")
      .def_prop_ro(
          "failed", [](const P& p) { return p.prefix.failed(); },
          "Whether it ended with a text that a constraint does not allow.")
      .def_prop_ro(
          "log_target", [](const P& p) { return p.prefix.log_target(); },
          "`power` times the log-probability before any mask; -inf if it failed. See log_kept.")
      .def_prop_ro(
          "id", [](const P& p) { return p.prefix.id(); }, "A hash of the tokens, to fork noise by.")
      .def_prop_rw(
          "gumbel", [](const P& p) { return p.prefix.gumbel; },
          [](P& p, std::optional<double> key) { p.prefix.gumbel = key; },
          nb::for_setter("value"_a.none()), "A key that is saved with the sample, if set.")
      .def_prop_rw(
          "log_weight", [](const P& p) { return p.prefix.log_weight; },
          [](P& p, std::optional<double> weight) { p.prefix.log_weight = weight; },
          nb::for_setter("value"_a.none()), "The sample's weight, in a weighted set.")
      .def("__repr__", [](const P& p) {
        return fmt::format("Prefix(tokens=[{}], logprob={:.4g})",
                           fmt::join(p.prefix.tokens(), ", "), p.prefix.logprob());
      });
}

void BindCandidate(nb::module_& module) {
  using C = PythonCandidate;
  nb::class_<C>(module, "Candidate", "A possible next token. Get one from a Distribution.")
      .def_prop_ro(
          "token", [](const C& c) { return c.candidate.token; },
          "Its id, or -1 where a constraint allows no token.")
      .def_prop_ro(
          "logprob", [](const C& c) { return c.candidate.logprob; }, "After the transforms.")
      .def_prop_ro(
          "model_logprob", [](const C& c) { return c.candidate.model_logprob; },
          "Under the untouched model.")
      .def_prop_ro(
          "other_logprob", [](const C& c) { return c.candidate.other_logprob; },
          "Under the other of `compare_with`, after the transforms; 0 without one.")
      .def("__repr__", [](const C& c) {
        return fmt::format("Candidate(token={}, logprob={:.4g})", c.candidate.token,
                           c.candidate.logprob);
      });
}

PythonCandidate ChooseToken(const PythonDistribution& d, int64_t token) {
  if (token < 0 || std::cmp_greater_equal(token, d.vocabulary)) {
    Refuse("{} is not a token; ids run from 0 to {}", token, d.vocabulary - 1);
  }
  return d.Offer(d.distribution->Choose(static_cast<Token>(token)));
}

std::vector<PythonCandidate> TopCandidates(const PythonDistribution& d, size_t k) {
  std::vector<PythonCandidate> top;
  for (const Candidate& each : d.distribution->Top(std::min(k, d.vocabulary))) {
    top.push_back(d.Offer(each));
  }
  return top;
}

std::vector<std::pair<PythonCandidate, double>> GumbelTopCandidates(const PythonDistribution& d,
                                                                    const Noise& noise, size_t k) {
  std::vector<std::pair<PythonCandidate, double>> top;
  for (const Scored& each : d.distribution->GumbelTop(noise, std::min(k, d.vocabulary))) {
    top.emplace_back(d.Offer(each.candidate), each.score);
  }
  return top;
}

std::tuple<PythonCandidate, double, double> LocateCandidate(const PythonDistribution& d, double u) {
  if (!(u >= 0 && u <= 1)) Refuse("locate takes a number from 0 to 1, not {}", u);
  const auto [candidate, low, high] = d.distribution->Locate(u);
  return {d.Offer(candidate), low, high};
}

PythonDistribution WithLogits(const PythonDistribution& d, nb::handle logits) {
  const auto replace = [&](std::span<float> row) { CopyFromArray(logits, row); };
  return {d.distribution->Reshape(replace), d.owner, d.vocabulary};
}

void BindDistribution(nb::module_& module) {
  using D = PythonDistribution;
  nb::class_<D>(module, "Distribution",
                "The next token's distribution, after the transforms and any mask and power.")
      .def(
          "best", [](const D& d) { return d.Offer(d.distribution->Best()); },
          "The likeliest token.")
      .def("top", TopCandidates, "k"_a, "The k likeliest in order, or fewer if fewer are left.")
      .def("choose", ChooseToken, "token"_a, "The token with this id.")
      .def(
          "draw",
          [](const D& d, const Noise& noise) { return d.Offer(d.distribution->Draw(noise)); },
          "noise"_a, "One exact draw.")
      .def("gumbel_top", GumbelTopCandidates, "noise"_a, "k"_a,
           "k draws without replacement, each with its logprob plus its Gumbel noise.")
      .def("locate", LocateCandidate, "u"_a,
           "The token whose share of the unit interval holds u, and the ends of that share.")
      .def("reshape", WithLogits, "logits"_a, "The distribution of another row of logits.")
      .def_prop_ro(
          "logprobs", [](const D& d) { return ToArray(d.distribution->Logprobs()); },
          "A new NumPy array with every token's log-probability.")
      .def_prop_ro(
          "others", [](const D& d) { return ToArrays(d.distribution->Others()); },
          "For each of `others`, a new array with its untouched log-probabilities. It needs "
          "needs_others=True.")
      .def_prop_ro(
          "entropy", [](const D& d) { return d.distribution->Entropy(); }, "In nats.")
      .def_prop_ro(
          "log_kept", [](const D& d) { return d.distribution->LogKept(); },
          "The logarithm of the mass that a mask and a power left; NaN if the mask came before a "
          "truncation.");
}

void BindSet(nb::module_& module) {
  using S = SetInMaking;
  nb::class_<S>(module, "SetInMaking")
      .def("settings", [](const S& s) { return ToDict(s.search().settings()); })
      .def("prompt", [](const S& s) { return DumpJson(PromptToJson(s.search().prompt())); })
      .def("samples", [](const S& s) { return s.search().samples(); })
      .def("beam_width", [](const S& s) { return s.search().beam_width(); })
      .def("end_tokens",
           [](const S& s) {
             const std::span<const Token> tokens = s.search().end_tokens();
             return std::vector(tokens.begin(), tokens.end());
           })
      .def("noise",
           [](const S& s, const std::string& purpose) { return s.search().noise(purpose); })
      .def("root", [](const S& s) { return s.Wrap(s.search().root()); })
      .def("extend", &S::Extend)
      .def("text", [](const S& s, const PythonPrefix& p) { return s.search().Text(s.Unwrap(p)); })
      .def("answer",
           [](const S& s, const PythonPrefix& p) { return s.search().Answer(s.Unwrap(p)); })
      .def("set_prefixes", &S::SetPrefixes, "prefixes"_a, "waiting"_a);
}

// The enums come as their numbers.
void AddStrategy(Call& call, const std::string& name, const std::string& summary,
                 const std::vector<Setting>& settings, nb::object start, nb::handle traits) {
  const auto flag = [&](const char* trait) { return nb::cast<bool>(traits[trait]); };
  const auto number = [&](const char* trait) { return nb::cast<int>(traits[trait]); };
  const auto always = [](bool value) { return [value](const Settings&) { return value; }; };
  const std::string who = fmt::format("the strategy '{}'", name);
  Strategy strategy{.name = name,
                    .summary = summary,
                    .run = [&call, start = Hold(std::move(start)), who](
                               Search& search) { return DriveStrategy(search, &call, start, who); },
                    .guarantee = static_cast<Guarantee>(number("guarantee")),
                    .size = static_cast<Size>(number("size")),
                    .settings = settings,
                    .stops_early = always(flag("stops_early")),
                    .own_distribution = flag("own_distribution"),
                    .threshold_keys = flag("threshold_keys"),
                    .subsets = static_cast<Subsets>(number("subsets")),
                    .needs_answers = always(flag("needs_answers")),
                    .aim = static_cast<Aim>(number("aim")),
                    .copies_distributions = true,
                    .needs_others = flag("needs_others"),
                    .reads_prompt = flag("needs_prompt")};
  if (const nb::object width = traits["width"]; !width.is_none()) {
    strategy.width = [&call, width = Hold(width), who](const Settings& cell) {
      return call.Invoke(who, [&] { return nb::cast<size_t>((*width)(ToDict(cell))); });
    };
  }
  call.AddPlugin().Add(std::move(strategy));
}

}  // namespace

void BindSearch(nb::module_& module, nb::class_<Call>& call) {
  BindNoise(module);
  BindPrefix(module);
  BindCandidate(module);
  BindDistribution(module);
  BindSet(module);
  call.def("add_strategy", AddStrategy);
}

}  // namespace decodelab
