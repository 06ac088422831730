// How far gzip shrinks a set's texts.
#include <zlib.h>

#include <new>
#include <stdexcept>

#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

class Gzip {
 public:
  Gzip() {
    constexpr int kWindowBits = 15 + 16;  // Adding 16 asks for gzip's header and trailer.
    constexpr int kMemoryLevel = 8;       // zlib's default.
    const int status = deflateInit2(&stream_, Z_BEST_COMPRESSION, Z_DEFLATED, kWindowBits,
                                    kMemoryLevel, Z_DEFAULT_STRATEGY);
    if (status != Z_OK) throw std::bad_alloc();
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { deflateEnd(&stream_); }

  size_t CompressedSize(std::string& bytes) {
    deflateReset(&stream_);
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    int status = Z_OK;
    while (status == Z_OK) {
      stream_.next_out = discarded_.data();
      stream_.avail_out = discarded_.size();
      status = deflate(&stream_, Z_FINISH);
    }
    if (status != Z_STREAM_END) throw std::logic_error("zlib could not compress a set's texts");
    return stream_.total_out;
  }

 private:
  z_stream stream_{};
  std::vector<Bytef> discarded_ = std::vector<Bytef>(1 << 14);  // Only the output's size matters.
};

}  // namespace

std::optional<double> CompressionRatio(const SampleSet& set) {
  size_t bytes = 0;
  for (const Sample& sample : set.samples) bytes += sample.text.size() + 1;
  std::string joined;
  joined.reserve(bytes);
  for (const Sample& sample : set.samples) {
    joined += sample.text;
    joined += ' ';
  }
  joined.pop_back();
  if (joined.empty()) return std::nullopt;

  // Starting zlib costs more than compressing a small set, so each thread keeps its own.
  thread_local Gzip gzip;
  return static_cast<double>(joined.size()) / static_cast<double>(gzip.CompressedSize(joined));
}

}  // namespace decodelab
