"""The small functions that the C code calls. A file gets only those that it uses."""

import re
from collections.abc import Iterator

from gammahw.codegen.c.words import Words

_NATIVE = {
    "min": """
static inline intN_t minN(intN_t a, intN_t b) { return a < b ? a : b; }
""",
    "max": """
static inline intN_t maxN(intN_t a, intN_t b) { return a < b ? b : a; }
""",
    "clamp": """
static inline intN_t clampN(intN_t value, intN_t low, intN_t high)
{
    return value < low ? low : value > high ? high : value;
}
""",
    "bit_length": """
// The place, from 1, of the highest set bit of a value that is not negative.
static inline int32_t bit_lengthN(intN_t value)
{
    int32_t length = 0;
    for (int half = N / 2; half > 0; half /= 2) {
        if (value >> half != 0) {
            value >>= half;
            length += half;
        }
    }
    return length + (value != 0);
}
""",
}

_SOURCES = {
    f"{name}{bits}": text.replace("N", str(bits))
    for name, text in _NATIVE.items()
    for bits in (32, 64)
} | {
    "SATURATE": """
// A 32-bit value brought within a signed word of fewer bits. Arm has an instruction for it.
#if defined(__ARM_FEATURE_SAT) && defined(__GNUC__)
#define SATURATE(value, bits) ((int32_t)__builtin_arm_ssat((value), (bits)))
#else
#define SATURATE(value, bits) \\
    clamp32((value), -(INT32_C(1) << ((bits) - 1)), (INT32_C(1) << ((bits) - 1)) - 1)
#endif
""",
    "wide": """
// A two's complement integer of more than 64 bits, with its lowest limb first.
enum { LIMBS = @LIMBS@ };
typedef struct { uint32_t limb[LIMBS]; } wide;
""",
    "wide_limb": """
// Any limb: zeros lie below the lowest, and the sign extends above the highest.
static inline uint32_t wide_limb(wide a, int32_t at)
{
    if (at >= LIMBS) return a.limb[LIMBS - 1] >> 31 ? UINT32_MAX : 0;
    return at < 0 ? 0 : a.limb[at];
}
""",
    "wide_from": """
static inline wide wide_from(int64_t value)
{
    wide result = {{(uint32_t)value, (uint32_t)(value >> 32)}};
    for (int i = 2; i < LIMBS; i++) result.limb[i] = value < 0 ? UINT32_MAX : 0;
    return result;
}
""",
    "wide_low": """
// The low 64 bits.
static inline int64_t wide_low(wide a)
{
    const uint64_t bits = (uint64_t)a.limb[1] << 32 | a.limb[0];
    return bits >> 63 ? -(int64_t)~bits - 1 : (int64_t)bits;
}
""",
    "wide_add": """
static inline wide wide_add(wide a, wide b)
{
    uint64_t carry = 0;
    for (int i = 0; i < LIMBS; i++) {
        carry += (uint64_t)a.limb[i] + b.limb[i];
        a.limb[i] = (uint32_t)carry;
        carry >>= 32;
    }
    return a;
}
""",
    "wide_sub": """
static inline wide wide_sub(wide a, wide b)
{
    for (int i = 0; i < LIMBS; i++) b.limb[i] = ~b.limb[i];
    return wide_add(wide_add(a, b), wide_from(1));
}
""",
    "wide_mul": """
static inline wide wide_mul(wide a, wide b)
{
    wide result = {{0}};
    for (int i = 0; i < LIMBS; i++) {
        uint64_t carry = 0;
        for (int j = 0; i + j < LIMBS; j++) {
            carry += (uint64_t)a.limb[i] * b.limb[j] + result.limb[i + j];
            result.limb[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
    }
    return result;
}
""",
    "wide_shift": """
// a times 2^places, floored. The places may be negative.
static inline wide wide_shift(wide a, int32_t places)
{
    wide result;
    for (int i = 0; i < LIMBS; i++) {
        const int32_t at = i - (places >> 5);
        const uint64_t pair = (uint64_t)wide_limb(a, at) << 32 | wide_limb(a, at - 1);
        result.limb[i] = (uint32_t)(pair >> (32 - (places & 31)));
    }
    return result;
}
""",
    "wide_less": """
static inline bool wide_less(wide a, wide b)
{
    if ((a.limb[LIMBS - 1] ^ b.limb[LIMBS - 1]) >> 31) return a.limb[LIMBS - 1] >> 31;
    for (int i = LIMBS - 1; i > 0; i--) {
        if (a.limb[i] != b.limb[i]) return a.limb[i] < b.limb[i];
    }
    return a.limb[0] < b.limb[0];
}
""",
    "wide_min": """
static inline wide wide_min(wide a, wide b) { return wide_less(a, b) ? a : b; }
""",
    "wide_max": """
static inline wide wide_max(wide a, wide b) { return wide_less(a, b) ? b : a; }
""",
    "wide_clamp": """
static inline wide wide_clamp(wide value, wide low, wide high)
{
    return wide_min(wide_max(value, low), high);
}
""",
    "wide_bit_length": """
static inline int32_t wide_bit_length(wide a)
{
    int i = LIMBS - 1;
    while (i > 0 && a.limb[i] == 0) i--;
    return 32 * i + bit_length64(a.limb[i]);
}
""",
}

NAMES = (*_SOURCES, "LIMBS")


def helpers(code: list[str], words: Words) -> Iterator[str]:
    """The lines of each helper that `code` needs, after those that it needs itself."""
    used = _identifiers(line.partition("//")[0] for line in code)
    for name, text in reversed(_SOURCES.items()):
        if name in used:
            used |= _identifiers(line.partition("//")[0] for line in text.splitlines())
    for name, text in _SOURCES.items():
        if name in used:
            yield from text.replace("@LIMBS@", str(words.limbs)).splitlines()


def _identifiers(lines: Iterator[str]) -> set[str]:
    return {name for line in lines for name in re.findall(r"[A-Za-z_]\w*", line)}
