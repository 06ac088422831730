#include "decodelab/base/hash.h"

#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"

namespace decodelab {

static_assert(std::endian::native == std::endian::little, "stored keys assume little-endian");

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const int status = EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr);
  Assert(status == 1, "OpenSSL has SHA");
}

Hasher& Hasher::Bytes(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::File(const std::filesystem::path& path) {
  const InputFile file(path);
  std::string chunk(1 << 18, '\0');
  for (uint64_t at = 0; at < file.size(); at += chunk.size()) {
    chunk.resize(std::min<uint64_t>(chunk.size(), file.size() - at));
    file.Read(at, std::as_writable_bytes(std::span(chunk)));
    Bytes(chunk);
  }
  return *this;
}

Hasher& Hasher::Number(uint64_t number) {
  return Bytes({reinterpret_cast<const char*>(&number), sizeof number});
}

Hasher& Hasher::Field(std::span<const int32_t> numbers) {
  return Field({reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

std::string Hasher::Digest() {
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), &size);
  digest.resize(size);
  return digest;
}

std::string ToHex(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) hex += fmt::format("{:02x}", byte);
  return hex;
}

std::string Hasher::Hex() { return ToHex(Digest()); }

Hash128 Hasher::Short() {
  Hash128 hash{};
  std::memcpy(hash.data(), Digest().data(), sizeof hash);
  return hash;
}

}  // namespace decodelab
