#include "wireup/digest.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <stdexcept>

namespace weft {

Digest keyed_digest(const Secret& secret, std::string_view purpose,
                    std::initializer_list<Bytes> parts) {
    std::string message(purpose);
    message += '\0';
    for (const Bytes part : parts) {
        message.append(reinterpret_cast<const char*>(part.data()), part.size());
    }
    Digest digest{};
    if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
             nullptr) == nullptr) {
        throw std::runtime_error("libcrypto cannot compute HMAC-SHA-256");
    }
    return digest;
}

bool same_digest(const Digest& left, const Digest& right) {
    return CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

Identity identity_of(const Secret& secret) {
    Identity identity{};
    std::copy_n(keyed_digest(secret, "identity").begin(), identity.size(), identity.begin());
    return identity;
}

Secret secret_from(std::string_view text) {
    Secret secret{};
    const Digest digest = keyed_digest({}, "listener", {std::as_bytes(std::span(text))});
    std::copy_n(digest.begin(), secret.size(), secret.begin());
    return secret;
}

} // namespace weft
