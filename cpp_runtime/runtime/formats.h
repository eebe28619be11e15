// Numbers as Python prints them.
#pragma once

#include "../python.h"
#include "host.h"

namespace ks {

// With a point, whatever the locale.
inline void print_number(Context& ctx, char* text) {
    if (char* comma = strchr(text, ',')) *comma = '.';
    print(ctx, String{text, Integer(strlen(text))});
}

void print_shortest(Context& ctx, double x, Bool is_single) {
    if (is_single) x = float(x);
    if (x - x != 0) return print(ctx, x != x ? __builtin_fabs(x) : x);
    char text[64];
    int digits = 0;
    do snprintf(text, sizeof text, "%.*e", digits++, x);
    while (is_single ? strtof(text, nullptr) != float(x) : strtod(text, nullptr) != x);
    int exponent = atoi(strchr(text, 'e') + 1), decimals = digits - 1 - exponent;
    if (-4 <= exponent && exponent < 16)
        snprintf(text, sizeof text, "%.*f", decimals > 1 ? decimals : 1, strtod(text, nullptr));
    print_number(ctx, text);
}

// `printf` rounds exactly, but only after the point. Before it, this rounds the digits itself.
double round_decimal(double x, Integer digits) {
    if (x - x != 0 || digits > 323) return x;
    if (digits < -308) return 0 * x;
    char text[700];
    if (digits >= 0) {
        snprintf(text, sizeof text, "%.*f", int(digits), x);
        return strtod(text, nullptr);
    }
    int length = snprintf(text, sizeof text, "%0310.0f", __builtin_trunc(__builtin_fabs(x)));
    char* cut = text + length + digits;
    bool is_tie = *cut == '5' && !cut[1 + strspn(cut + 1, "0")] && x == __builtin_trunc(x);
    bool goes_up = is_tie ? cut[-1] % 2 : *cut >= '5';
    memset(cut, '0', -digits);
    while (goes_up && *--cut == '9') *cut = '0';
    *cut += goes_up;
    return __builtin_copysign(strtod(text, nullptr), x);
}

// A program's string goes to `printf` only if it is one conversion, which ends in one of `kinds`.
template <class T>
void print_converted(Context& ctx, String conversion, const char* size, const char* kinds, T x,
                     Site site) {
    char format[16] = "", text[512];
    if (conversion.size < Integer(sizeof format)) memcpy(format, conversion.data, conversion.size);
    const char* rest = format + 1 + strspn(format + 1, "+- .0123456789");
    size_t n = strlen(size);
    if (*format != '%' || strlen(rest) != n + 1 || strncmp(rest, size, n) || !strchr(kinds, rest[n]))
        fail(site, "this is no format for the number");
    snprintf(text, sizeof text, format, x);
    print_number(ctx, text);
}

void print_as(Context& ctx, String conversion, double x, Site site) {
    print_converted(ctx, conversion, "", "eEfFgG", x != x ? __builtin_fabs(x) : x, site);
}

void print_as(Context& ctx, String conversion, Integer n, Site site) {
    print_converted(ctx, conversion, "l", "du", n, site);
}

}  // namespace ks
