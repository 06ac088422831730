// The library's view of transformers, passed on to the package decodelab._transformers.
#include "decodelab/model/backends/transformers.h"

#include <nanobind/ndarray.h>

#include "decodelab/base/system/build.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/backends/torch_backend.h"
#include "python/extension/convert.h"

namespace decodelab {
namespace {

using Floats = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Call& CallOfThisThread() {
  auto* const call = dynamic_cast<Call*>(CurrentCaller());
  Assert(call != nullptr, "transformers is used within a call from Python");
  return *call;
}

// A UserError becomes the library's own. Any other exception goes to the user as it is.
template <class F>
auto InPython(Call::Stopping stopping, F function) {
  const auto refusing = [&] {
    try {
      return function();
    } catch (const nb::python_error& error) {
      if (!error.matches(nb::module_::import_("decodelab._errors").attr("UserError"))) throw;
      throw UserError(nb::str(error.value()).c_str());
    }
  };
  return CallOfThisThread().Invoke("the model", refusing, stopping);
}

// For code that leaves nothing half done, so that Ctrl-C may end it anywhere.
template <class F>
auto Interruptible(F function) {
  return InPython(Call::kAtOnce, function);
}

// For code that changes a user's model and puts it back.
template <class F>
auto Uninterrupted(F function) {
  return InPython(Call::kToItsEnd, function);
}

nb::object Package() { return nb::module_::import_("decodelab._transformers"); }

Json JsonOf(nb::handle text) { return Json::parse(nb::cast<std::string>(text)); }

template <class T>
std::vector<T> ListOf(std::span<const T> items) {
  return {items.begin(), items.end()};
}

// `outputs` is the logits that were read and the hidden vectors, each as rows or as None.
void WriteOutputs(nb::handle outputs, const ModelPass& pass) {
  if (pass.read > 0) {
    const auto logits = nb::cast<Floats>(outputs[0]);
    const size_t vocabulary = logits.shape(1);
    Assert(logits.shape(0) == pass.destinations.size(), "each row that is read has logits");
    for (size_t row = 0; row < logits.shape(0); ++row) {
      const size_t start = pass.destinations[row] * vocabulary;
      Assert(start + vocabulary <= pass.logits.size(), "the vocabulary stays the same");
      std::copy_n(logits.data() + row * vocabulary, vocabulary, pass.logits.data() + start);
    }
  }
  if (pass.hidden.empty()) return;
  const auto hidden = nb::cast<Floats>(outputs[1]);
  Assert(hidden.size() == pass.hidden.size(), "each token has a hidden vector");
  std::copy_n(hidden.data(), hidden.size(), pass.hidden.data());
}

nb::object PassOf(const ModelPass& pass) {
  return Package().attr("Pass")(pass.tokens, pass.rows, pass.read, !pass.hidden.empty(),
                                pass.idle_gpu_bytes);
}

class PythonPools : public TreePools {
 public:
  explicit PythonPools(Held pools) : pools_(std::move(pools)) {}

  void Run(const ModelPass& pass, std::span<const int64_t> positions,
           std::span<const PlacePath> paths, int64_t places) override {
    std::vector<std::vector<int32_t>> bounds(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) {
      for (const PlaceRun& run : paths[i]) bounds[i].insert(bounds[i].end(), {run.begin, run.end});
    }
    Uninterrupted([&] {
      WriteOutputs(pools_->attr("run")(PassOf(pass), ListOf(positions), bounds, places), pass);
    });
  }

 private:
  Held pools_;
};

class PythonCache : public SequenceCache {
 public:
  explicit PythonCache(Held cache) : cache_(std::move(cache)) {}

  void Feed(const ModelPass& pass) override {
    Uninterrupted([&] { WriteOutputs(cache_->attr("feed")(PassOf(pass)), pass); });
  }
  void Select(std::span<const int64_t> rows) override {
    Uninterrupted([&] { cache_->attr("select")(ListOf(rows)); });
  }
  [[nodiscard]] std::unique_ptr<SequenceCache> Copy(std::span<const int64_t> rows) override {
    return std::make_unique<PythonCache>(
        Uninterrupted([&] { return Hold(cache_->attr("copy")(ListOf(rows))); }));
  }
  void Crop(int64_t begin, int64_t end) override {
    Uninterrupted([&] { cache_->attr("crop")(begin, end); });
  }
  void Join(std::vector<std::unique_ptr<SequenceCache>> others) override {
    Uninterrupted([&] {
      nb::list caches;
      for (const auto& other : others) caches.append(*dynamic_cast<PythonCache&>(*other).cache_);
      cache_->attr("join")(caches);
    });
  }

 private:
  Held cache_;
};

class PythonWeights : public TransformersWeights {
 public:
  explicit PythonWeights(Held weights) : weights_(std::move(weights)) {}

  [[nodiscard]] Json Examine() const override {
    return Uninterrupted([&] { return JsonOf(weights_->attr("examine")()); });
  }
  [[nodiscard]] std::unique_ptr<TreePools> NewPools() const override {
    return std::make_unique<PythonPools>(
        Uninterrupted([&] { return Hold(weights_->attr("new_pools")()); }));
  }
  [[nodiscard]] std::unique_ptr<SequenceCache> NewCache(bool keeps_past) const override {
    return std::make_unique<PythonCache>(
        Uninterrupted([&] { return Hold(weights_->attr("new_cache")(keeps_past)); }));
  }

 private:
  Held weights_;
};

std::string BytesIn(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

ForeignTokenizer TokenizerOf(const nb::object& tokenizer) {
  const auto encode = [held = Hold(tokenizer)](std::string_view text, bool is_continuation) {
    return Interruptible([&] {
      return nb::cast<std::vector<Token>>(held->attr("encode")(ToBytes(text), is_continuation));
    });
  };
  std::vector<std::string> pieces;
  for (const nb::handle piece : tokenizer.attr("pieces")) pieces.push_back(BytesIn(piece));
  return {.encode = encode,
          .pieces = std::move(pieces),
          .added = nb::cast<std::vector<Token>>(tokenizer.attr("added")),
          .start_tokens = nb::cast<std::vector<Token>>(tokenizer.attr("start_tokens")),
          .bos_token = nb::cast<std::optional<Token>>(tokenizer.attr("bos_token")),
          .eos_token = nb::cast<std::optional<Token>>(tokenizer.attr("eos_token")),
          .strips_first_space = nb::cast<bool>(tokenizer.attr("strips_first_space")),
          .hash = nb::cast<std::string>(tokenizer.attr("hash"))};
}

class PythonTransformers : public Transformers {
 public:
  [[nodiscard]] Json Describe(const Json& request) const override {
    return Interruptible([&] { return JsonOf(Package().attr("describe")(DumpJson(request))); });
  }
  [[nodiscard]] std::shared_ptr<const TransformersWeights> Load(
      const Json& request) const override {
    return std::make_shared<PythonWeights>(
        Interruptible([&] { return Hold(Package().attr("Weights")(DumpJson(request))); }));
  }
  [[nodiscard]] ForeignTokenizer OpenTokenizer(const std::string& place) const override {
    return Interruptible([&] { return TokenizerOf(Package().attr("open_tokenizer")(place)); });
  }
  [[nodiscard]] TokenizerFiles SaveTokenizer(const std::string& model) const override {
    return Interruptible(
        [&] { return nb::cast<TokenizerFiles>(Package().attr("save_tokenizer")(model)); });
  }
  [[nodiscard]] std::string Hash(const std::string& model) const override {
    static_cast<void>(Torch());  // It runs a pass, with our operators.
    const auto [hash, warning] = Uninterrupted([&] {
      return nb::cast<std::pair<std::string, std::string>>(Package().attr("hash_in_memory")(model));
    });
    if (!warning.empty()) Warn(warning);
    return hash;
  }
};

}  // namespace

const Transformers& ImportForLibrary(const std::string& cause) {
  static const PythonTransformers kTransformers;
  const std::string libtorch = LibraryVersions()["LibTorch"];
  // An import that is interrupted may leave a package broken until Python ends.
  Uninterrupted([&] {
    nb::module_::import_("decodelab._needs").attr("import_transformers")(cause, libtorch);
  });
  return kTransformers;
}

}  // namespace decodelab
