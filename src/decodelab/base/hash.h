// Content hashes.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace decodelab {

using Hash128 = std::array<uint64_t, 2>;

class Hasher {
 public:
  Hasher();  // It is SHA-256.

  Hasher& Bytes(std::string_view bytes);
  Hasher& File(const std::filesystem::path& path);
  // These three delimit what they add, so that no two lists of fields hash alike.
  Hasher& Number(uint64_t number);
  Hasher& Field(std::string_view bytes) { return Number(bytes.size()).Bytes(bytes); }
  Hasher& Field(std::span<const int32_t> numbers);

  // Either of these ends the hash.
  std::string Hex();
  Hash128 Short();

 private:
  std::string Digest();
  std::shared_ptr<evp_md_ctx_st> context_;
};

std::string ToHex(std::string_view bytes);

// SplitMix64's finaliser: a quick bijection that spreads every bit.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// The hash of a sequence, from that of all but its last item.
constexpr uint64_t Chain(uint64_t hash, uint64_t item) {
  return Mix(hash + (item + 1) * 0x9E3779B97F4A7C15);
}

}  // namespace decodelab
