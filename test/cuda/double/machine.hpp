// The machine that the doubles of the CUDA driver and of NVML pretend to be: four GPUs, of which
// the first two have NVLink and peer access to each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <string>

namespace cuda_double {

inline constexpr int gpu_count = 4;
inline constexpr std::size_t gpu_memory = std::size_t{24} << 30;
inline constexpr const char* gpu_model = "Test Double";

constexpr bool linked(int gpu, int other) {
    return gpu != other && gpu < 2 && other < 2;
}

constexpr unsigned bus_of(int gpu) {
    return 0xa1U + static_cast<unsigned>(gpu);
}

inline std::array<unsigned char, 16> uuid_of(int gpu) {
    std::array<unsigned char, 16> uuid{};
    uuid.fill(static_cast<unsigned char>(0xd0 + gpu));
    return uuid;
}

inline std::string uuid_text_of(int gpu) {
    std::string text = "GPU-dXdXdXdX-dXdX-dXdX-dXdX-dXdXdXdXdXdX";
    for (char& letter : text) {
        letter = letter == 'X' ? static_cast<char>('0' + gpu) : letter;
    }
    return text;
}

} // namespace cuda_double
