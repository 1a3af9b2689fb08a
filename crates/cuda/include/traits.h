// <type_traits> and <utility>, taken from libcu++ name by name: a using-directive would make `sqrt` ambiguous.
#pragma once
#include "c_library.h"
#include <cuda/std/type_traits>
#include <cuda/std/utility>

#if __cplusplus >= 201703L
#define __WD_VALUE(name) __WD_LIBCU(name) __WD_LIBCU(name##_v)
#else
#define __WD_VALUE(name) __WD_LIBCU(name)
#endif
#if __cplusplus >= 201402L
#define __WD_TYPE(name) __WD_LIBCU(name) __WD_LIBCU(name##_t)
#else
#define __WD_TYPE(name) __WD_LIBCU(name)
#endif

__WD_VALUE(alignment_of) __WD_VALUE(extent) __WD_VALUE(is_arithmetic) __WD_VALUE(is_array) __WD_VALUE(is_assignable)
__WD_VALUE(is_base_of) __WD_VALUE(is_class) __WD_VALUE(is_const) __WD_VALUE(is_constructible)
__WD_VALUE(is_convertible) __WD_VALUE(is_copy_constructible) __WD_VALUE(is_default_constructible) __WD_VALUE(is_empty)
__WD_VALUE(is_enum) __WD_VALUE(is_floating_point) __WD_VALUE(is_function) __WD_VALUE(is_fundamental)
__WD_VALUE(is_integral) __WD_VALUE(is_lvalue_reference) __WD_VALUE(is_pointer) __WD_VALUE(is_reference)
__WD_VALUE(is_rvalue_reference) __WD_VALUE(is_same) __WD_VALUE(is_scalar) __WD_VALUE(is_signed)
__WD_VALUE(is_standard_layout) __WD_VALUE(is_trivially_copyable) __WD_VALUE(is_trivially_destructible)
__WD_VALUE(is_union) __WD_VALUE(is_unsigned) __WD_VALUE(is_void) __WD_VALUE(is_volatile) __WD_VALUE(rank)
__WD_TYPE(add_const) __WD_TYPE(add_lvalue_reference) __WD_TYPE(add_pointer) __WD_TYPE(add_rvalue_reference)
__WD_TYPE(common_type) __WD_TYPE(conditional) __WD_TYPE(decay) __WD_TYPE(enable_if) __WD_TYPE(make_signed)
__WD_TYPE(make_unsigned) __WD_TYPE(remove_all_extents) __WD_TYPE(remove_const) __WD_TYPE(remove_cv)
__WD_TYPE(remove_extent) __WD_TYPE(remove_pointer) __WD_TYPE(remove_reference) __WD_TYPE(remove_volatile)
__WD_TYPE(underlying_type)
__WD_LIBCU(integral_constant) __WD_LIBCU(true_type) __WD_LIBCU(false_type) __WD_LIBCU(declval) __WD_LIBCU(pair)
__WD_LIBCU(make_pair) __WD_LIBCU(swap)

#if __cplusplus >= 201402L
__WD_LIBCU(integer_sequence) __WD_LIBCU(index_sequence) __WD_LIBCU(make_integer_sequence)
__WD_LIBCU(make_index_sequence) __WD_LIBCU(exchange)
#endif
#if __cplusplus >= 201703L
__WD_LIBCU(bool_constant) __WD_LIBCU(void_t)
__WD_VALUE(conjunction) __WD_VALUE(disjunction) __WD_VALUE(negation)
__WD_TYPE(invoke_result)
#endif
