/* Functions of each lane, good to a few units in the last place. No lane's result depends on another
   lane. Lists of coefficients start at the constant, and are weighted least-squares fits at
   Chebyshev's nodes. */

#include <math.h>

#if defined __FAST_MATH__ || __FINITE_MATH_ONLY__
#error "fast-math would give wrong numbers"
#endif

/* A rarer function has one copy, which keeps a kernel quick to compile. */
#define CALLED static __attribute__((noinline, const)) vec
#define DIGITS (SINGLE ? 23 : 52)
#define SMALLEST (real)(SINGLE ? __FLT_MIN__ : __DBL_MIN__)
#define WHOLE (real)(SINGLE ? 0x1.8p23 : 0x1.8p52) /* a sum with it has no fraction */
#define LN2 (SINGLE ? 0x1.62e4p-1 : 0x1.62e42feep-1) /* so short that its multiples are exact */
#define LN2_REST (SINGLE ? 1.42860682030941723e-6 : 1.90821492927058770e-10)
#define POLYNOMIAL(x, ...) \
    polynomial(x, (const real[]){__VA_ARGS__}, sizeof (real[]){__VA_ARGS__} / sizeof(real))

/* Horner's rule, on every `step`th coefficient. */
INLINE vec horner(vec x, const real *coefficients, int count, int step) {
    int last = (count - 1) / step * step;
    vec sum = splat(coefficients[last]);
    UNROLLED(12) for (int k = last - step; k >= 0; k -= step) sum = fused(sum, x, splat(coefficients[k]));
    return sum;
}

/* A long one is several chains, which run side by side. The constant comes last, to round least. */
INLINE vec polynomial(vec x, const real *c, int count) {
    if (count < 6) return horner(x, c, count, 1);
    int step = count < 12 ? 2 : 4;
    vec power = step == 2 ? x * x : x * x * (x * x), sum = horner(power, c + step, count - step, step);
    UNROLLED(4) for (int k = step - 1; k; k--) sum = fused(sum, x, horner(power, c + k, count - k, step));
    return fused(sum, x, splat(c[0]));
}

INLINE mask sign_bit(vec a) { return (mask)a & (mask)splat(-0.0); }
INLINE vec v_abs(vec a) { return (vec)((mask)a & ~(mask)splat(-0.0)); }
INLINE vec with_sign_of(vec a, vec size) { return (vec)(sign_bit(a) | (mask)size); }

/* a b + c, which keeps its digits on any processor if the two nearly cancel. */
INLINE vec residue(vec a, vec b, vec c) {
    if (HAS_FMA) return fused(a, b, c);
    const real splitter = SINGLE ? 0x1p12 + 1 : 0x1p27 + 1;
    vec a1 = a * splitter - (a * splitter - a), b1 = b * splitter - (b * splitter - b);
    vec a2 = a - a1, b2 = b - b1;
    return (a * b + c) + (a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2);
}

/* The C library takes the lanes that are too rare to be worth a formula. */
static __attribute__((noinline, cold)) vec by_library(
    double function(double, double), mask rare, vec a, vec b, vec y
) {
    for (long l = 0; l < LANES; l++) if (rare[l]) y[l] = function(a[l], b[l]);
    return y;
}

INLINE vec v_sqrt(vec a) {
#if defined __AVX__
    if (SINGLE) __asm__("vsqrtps %0, %0" : "+v"(a)); else __asm__("vsqrtpd %0, %0" : "+v"(a));
#elif defined __SSE2__
    if (SINGLE) __asm__("sqrtps %0, %0" : "+x"(a)); else __asm__("sqrtpd %0, %0" : "+x"(a));
#else
    EACH_LANE a[l] = SINGLE ? sqrtf(a[l]) : sqrt(a[l]);
#endif
    return a;
}

/* A NaN in `a` stays, and one in the bound is ignored. */
#if defined __AVX__
#define BOUND(how, order) if (SINGLE) __asm__("v" how "ps %0, %1, %0" : "+v"(a) : "v"(bound)); \
    else __asm__("v" how "pd %0, %1, %0" : "+v"(a) : "v"(bound))
#else
#define BOUND(how, order) a = pick(a order bound, bound, a)
#endif
INLINE vec at_least(vec a, vec bound) { BOUND("max", <); return a; }
INLINE vec at_most(vec a, vec bound) { BOUND("min", >); return a; }
INLINE vec clamped(vec a, real low, real high) { return at_most(at_least(a, splat(low)), splat(high)); }

INLINE vec v_rint(vec a) {
    vec size = v_abs(a), shift = pick(size < WHOLE / 3 * 2, splat(WHOLE / 3 * 2), splat(0));
    return with_sign_of(a, size + shift - shift);
}

INLINE vec v_floor(vec a) { return v_rint(a) - truth(v_rint(a) > a); }

INLINE vec two_to(mask power) { return (vec)((mask)splat(1) + (power << DIGITS)); }

/* exp(a - less) is 2^power times one more than the result, if `less` is small. */
INLINE vec exp_less_one(vec a, vec less, mask *power) {
    vec shifted = fused(a, splat(M_LOG2E), splat(WHOLE)), n = WHOLE - shifted;
    vec r = fused(n, splat(LN2_REST), fused(n, splat(LN2), a)) - less, sum = {0};
    double term = SINGLE ? 1 / 5040.0 : 1 / 6227020800.0;
    UNROLLED(12) for (int k = SINGLE ? 7 : 13; k > 1; term *= k--)
        sum = k == (SINGLE ? 7 : 13) ? splat(term) : fused(sum, r, splat(term));
    *power = (mask)shifted - (mask)splat(WHOLE);
    return fused(sum, r * r, r);
}

INLINE vec exp_of_difference(vec a, vec less) {
    const real limit = SINGLE ? 105 : 750;
    mask power;
    vec y = exp_less_one(clamped(a, -limit, limit), less, &power) + 1;
    /* 2^n goes in as two factors, so that overflow and underflow come out right. */
    return y * two_to(power >> 1) * two_to(power - (power >> 1));
}

INLINE vec v_exp(vec a) { return exp_of_difference(a, splat(0)); }

/* At the upper limit, 2^power is infinite. Only results that would be subnormal get there. */
INLINE vec v_sigmoid(vec a) {
    mask power;
    vec y = exp_less_one(clamped(-a, -40, SINGLE ? 89 : 710), splat(0), &power) + 1;
    return 1 / fused(y, two_to(power), splat(1));
}

INLINE vec expm1_of_negative(vec a) {
    mask power;
    vec y = exp_less_one(at_least(a, splat(-40)), splat(0), &power), scale = two_to(power);
    return fused(y, scale, scale - 1);
}

INLINE vec v_tanh(vec a) {
    vec less = expm1_of_negative(-2 * v_abs(a));
    return with_sign_of(a, v_abs(less / (less + 2)));
}

INLINE vec v_elu(vec a) { return pick(a > 0, a, expm1_of_negative(pick(a > 0, splat(0), a))); }

/* log(1 + z) is 2 atanh(z / (2 + z)), whose series is short for z up to 1. */
INLINE vec v_softplus(vec a) {
    vec z = v_exp(-v_abs(a)), s = z / (2 + z), sum = {0};
    vec square = pick(s < 0x1p-30, splat(0), s) * s;
    UNROLLED(17) for (int k = SINGLE ? 15 : 33; k > 0; k -= 2)
        sum = fused(sum, square, splat(2.0 / k));
    return fused(sum, s, pick(a > 0, a, splat(0)));
}

/* 1 - erf x is 2^(x slope), up to where erf x rounds to 1. And 2^r - 1 is r growth. */
INLINE vec v_erf(vec a) {
    const real limit = SINGLE ? 4 : 6, biased = WHOLE + (SINGLE ? 127 : 1023);
    vec x = pick(v_abs(a) > limit, splat(limit), v_abs(a));
    vec slope = SINGLE
        ? POLYNOMIAL(x, -1.627907, -0.9184446, -0.14832285, 0.02785672, -0.00027213964,
            -0.0018228813, 0.00055549527, -5.9512196e-05)
        : POLYNOMIAL(x, -1.6279070286111146, -0.9184481885267045, -0.14826952511525898,
            0.02759651546465712, 0.0003018061699082986, -0.0024471232051141364,
            0.0008514418301020274, -3.757406062002003e-05, -9.244943174786379e-05,
            4.177584121317249e-05, -3.323978723856811e-06, -5.880520032552087e-06,
            4.105821567580399e-06, -1.61614484187487e-06, 4.4526873102350465e-07,
            -8.912886675258676e-08, 1.2651917633286451e-08, -1.153688807568468e-09,
            4.439229557982719e-11, 3.066669692556638e-12, -4.602267644534946e-13,
            1.736998439296234e-14);
    vec shifted = fused(x, slope, splat(biased)), r = fused(x, slope, biased - shifted);
    vec growth = SINGLE
        ? POLYNOMIAL(r, 0.6931472, 0.2402265, 0.05550366, 0.009618082, 0.0013388073, 0.00015454358)
        : POLYNOMIAL(r, 0.6931471805599453, 0.24022650695910072, 0.05550410866482347,
            0.009618129107627946, 0.001333355814599345, 0.0001540353039434858,
            1.5252734219190131e-05, 1.3215486024420283e-06, 1.0177906039965057e-07,
            7.055183259747208e-09, 4.477786775172494e-10, 2.5341118155346916e-11);
    vec scale = (vec)((mask)shifted << DIGITS);
    return with_sign_of(a, fused(-scale * r, growth, 1 - scale));
}

/* A normal, positive number is 2^power (1 + f), with 1 + f between the roots of 1/2 and 2. Its
   logarithm is power log 2 + 2 s + tail, where s is f / (2 + f). */
typedef struct { vec power, f, s, tail; } logarithm;

INLINE logarithm log_parts(vec a) {
    mask power = ((mask)a - (mask)splat(M_SQRT1_2)) >> DIGITS;
    vec f = (vec)((mask)a - (power << DIGITS)) - 1, s = f / (2 + f), z = s * s;
    vec series = SINGLE
        ? POLYNOMIAL(z, 0.6666667, 0.3999955, 0.2858965, 0.22576576)
        : POLYNOMIAL(z, 0.6666666666666666, 0.40000000000005315, 0.2857142856917514,
            0.22222222655208856, 0.18181773754696992, 0.15387213159326624, 0.13246723266254318,
            0.13286403423616655);
    return (logarithm){(vec)(power + (mask)splat(WHOLE)) - WHOLE, f, s, s * z * series};
}

/* Whether it is 0, subnormal, negative, infinite or NaN. Only the others' exponents can grow by 1
   and then be at least 2, with no sign. */
INLINE mask is_abnormal(vec a) {
    return (mask)a + (mask)splat(SMALLEST) < (mask)splat(2 * SMALLEST);
}

INLINE vec log_of_normal(vec a, vec extra_power) {
    logarithm x = log_parts(a);
    /* 2 s is f - s f, in which the rounding of s counts for less. */
    return fused(x.power - extra_power, splat(M_LN2), x.f + fused(-x.s, x.f, x.tail));
}

CALLED log_of_any(vec a) {
    mask is_tiny = a < SMALLEST;
    vec y = log_of_normal(pick(is_tiny, a * 0x1p60f, a), pick(is_tiny, splat(60), splat(0)));
    y = pick(a > 0, y, pick(a == 0, splat(-INFINITY), splat(NAN)));
    return pick(a == (real)INFINITY, a, y);
}

INLINE vec v_log(vec a) {
    if (__builtin_expect(any(is_abnormal(a)), 0)) return log_of_any(a);
    return log_of_normal(a, splat(0));
}

/* exp(b log |a|), with twice the digits in all of the exponent but its tail. */
CALLED v_pow(vec a, vec b) {
    vec size = v_abs(a);
    logarithm x = log_parts(size);
    vec twice = 2 * x.s, s_error = residue(-x.s, x.f, x.f - twice) * fused(x.s, x.s, 1 - x.s);
    vec whole = x.power * (real)LN2, rough = whole + twice;
    vec rest = whole - rough + twice + s_error + fused(x.power, splat(LN2_REST), x.tail);
    vec high = rough + rest, low = rough - high + rest, product = b * high;
    vec y = exp_of_difference(product, fused(-b, low, residue(-b, high, product)));
    mask is_steep = ~(v_abs(b) * (v_abs(x.tail) + 0x1p-15f) < 0.25f);
    if (!any(is_steep | is_abnormal(a))) return y;

    y = pick(a == 0, pick(b < 0, splat(INFINITY), truth(b == 0)), y);
    mask is_whole = v_rint(b) == b, is_odd = is_whole & (v_rint(b * 0.5f) != b * 0.5f);
    y = pick(is_odd, with_sign_of(a, y), pick(~is_whole & (a < 0), splat(NAN), y));
    mask rare = is_steep | is_abnormal(size) & (a != 0);
    return any(rare) ? by_library(pow, rare, a, b, y) : y;
}

static double turned_sine(double a, double quarters) { return quarters ? cos(a) : sin(a); }

/* The sine of a and 0 or 1 quarter turns. The nearest quarter turn to a is taken off in three parts. */
INLINE vec sine(vec a, int quarters) {
    vec size = v_abs(a), shifted = fused(size, splat(M_2_PI), splat(WHOLE)), n = WHOLE - shifted;
    vec r = residue(n, splat(M_PI_2), size);
    r = residue(n, splat(SINGLE ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54), r);
    r = fused(n, splat(SINGLE ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110), r);
    vec z = r * r;
    vec odd = SINGLE
        ? POLYNOMIAL(z, -0.16666652, 0.0083320225, -0.00019497234)
        : POLYNOMIAL(z, -0.16666666666666619, 0.008333333333319072, -0.0001984126982712175,
            2.755731275534546e-06, -2.5050610835108277e-08, 1.588823183242115e-10);
    vec even = SINGLE
        ? POLYNOMIAL(z, 1, -0.5, 0.04166664, -0.0013887136, 2.4413106e-05)
        : POLYNOMIAL(z, 1, -0.5, 0.041666666666666574, -0.0013888888888869675,
            2.4801587286669523e-05, -2.7557313531596236e-07, 2.0875610837315913e-09,
            -1.1353792585469808e-11);
    mask turns = (mask)shifted + quarters;
    vec y = pick((turns & 1) == 0, fused(odd, r * z, r), even);
    mask sign = turns << (8 * sizeof(real) - 2);
    y = (vec)((mask)y ^ sign_bit((vec)(quarters ? sign : sign ^ (mask)a)));
    mask rare = size > (real)(SINGLE ? 0x1p17 : 0x1p40);
    return any(rare) ? by_library(turned_sine, rare, a, splat(quarters), y) : y;
}

INLINE vec v_sin(vec a) { return sine(a, 0); }
INLINE vec v_cos(vec a) { return sine(a, 1); }

/* From the arcsine of a, or beyond 1/2 that of the root of (1 - |a|) / 2. */
CALLED v_acos(vec a) {
    mask is_outer = v_abs(a) > 0.5f;
    vec z = pick(is_outer, fused(v_abs(a), splat(-0.5), splat(0.5)), a * a);
    vec x = pick(is_outer, with_sign_of(a, 2 * v_sqrt(z)), -a);
    vec series = SINGLE
        ? POLYNOMIAL(z, 0.16666754, 0.07495277, 0.045471452, 0.024178796, 0.0421625)
        : POLYNOMIAL(z, 0.16666666666665406, 0.07500000000335101, 0.04464285683105815,
            0.03038195899692208, 0.0223717618113127, 0.01735964424884176, 0.013885856581683516,
            0.01216504090053214, 0.006546235643823274, 0.019478022070293, -0.016145358394133603,
            0.03185833708891584);
    return pick(is_outer, pick(a < 0, splat(M_PI), splat(0)), splat(M_PI_2)) + fused(series, x * z, x);
}

CALLED v_atan2(vec y, vec x) {
    vec up = v_abs(y), along = v_abs(x);
    mask is_steep = up > along;
    vec t = pick(is_steep, along, up) / pick(is_steep, up, along);
    t = pick(up == along, truth(up != 0), t); /* for two zeros, or two infinities */
    vec z = t * t;
    vec series = SINGLE
        ? POLYNOMIAL(z, -0.33333144, 0.19993566, -0.14209399, 0.10659566, -0.075386465,
            0.043053366, -0.016271403, 0.002896782)
        : POLYNOMIAL(z, -0.33333333333331744, 0.19999999999740556, -0.14285714270658062,
            0.11111110662140117, -0.09090900986466441, 0.07692210446450642, -0.06665842927349687,
            0.05877218477119283, -0.052388909335477976, 0.04672953234635137, -0.040904101680290315,
            0.034029424141711694, -0.025775967206658687, 0.01692679345516062,
            -0.009145955847376657, 0.0038349399454997764, -0.001156243709941533,
            0.00022124276890699007, -2.0072156883635626e-05);
    vec angle = fused(series, t * z, t);
    angle = pick(is_steep, (real)M_PI_2 - angle, angle);
    return with_sign_of(y, pick((mask)x < 0, (real)M_PI - angle, angle));
}
