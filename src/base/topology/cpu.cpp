#include "base/topology/cpu.hpp"

#include "base/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <array>

namespace weft {

CpuKind cpu_kind_of(std::string_view vendor, std::string_view architecture) {
    if (vendor == "GenuineIntel") {
        return CpuKind::intel;
    }
    if (vendor == "AuthenticAMD" || vendor == "HygonGenuine") { // Hygon's cores are AMD's Zen.
        return CpuKind::amd;
    }
    if (architecture.starts_with("aarch64") || architecture.starts_with("arm")) {
        return CpuKind::arm;
    }
    return CpuKind::other;
}

CpuKind this_cpu_kind() {
#if defined(__x86_64__)
    // Asked once, since CPUID traps to the hypervisor in a virtual machine.
    static const CpuKind kind = [] {
        unsigned highest_leaf = 0;
        std::array<unsigned, 3> vendor{};
        __cpuid(0, highest_leaf, vendor[0], vendor[2], vendor[1]); // It reads EBX, EDX, ECX.
        return cpu_kind_of({reinterpret_cast<const char*>(vendor.data()), sizeof(vendor)}, "");
    }();
    return kind;
#elif defined(__aarch64__)
    return CpuKind::arm;
#else
    return CpuKind::other;
#endif
}

std::string this_cpu_model() {
#if defined(__x86_64__)
    constexpr unsigned first_brand_leaf = 0x80000002;
    std::array<unsigned, 13> brand{}; // The last ends the text.
    for (std::size_t part = 0; part < 3; ++part) {
        unsigned* words = &brand[4 * part];
        __get_cpuid(first_brand_leaf + static_cast<unsigned>(part), words, words + 1, words + 2,
                    words + 3);
    }
    // Family, model and stepping, since hypervisors give many processors one name.
    unsigned signature = 0;
    unsigned unused = 0;
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    return concat(trim(reinterpret_cast<const char*>(brand.data())), ", signature ", signature);
#else
    return {};
#endif
}

} // namespace weft
