// Calls the user's `reference` with the buffers and arguments that reference.rs sends on descriptor 3.
// It comes before the user's file and keeps to reserved names, so that neither can disturb the other.
// Its compile is on the way to a sweep's first result, so it includes no header and is not optimised.
#pragma GCC push_options
#pragma GCC optimize("O0")
namespace __warpdiff {
typedef unsigned long __word;
extern "C" long __receive_some(int, void*, __word) asm("read");
extern "C" long __send_some(int, const void*, __word) asm("write");
extern "C" char* __map(void*, __word, int, int, int, long) asm("mmap");
extern "C" int __protect(void*, __word, int) asm("mprotect");
enum { __none = 0, __read_write = 3, __private_anonymous = 0x22 };

template <class __Step> void __transfer(__Step __step, void* __bytes, __word __length) {
    for (__word __done = 0; __done < __length;) {
        long __count = __step(3, (char*)__bytes + __done, __length - __done);
        if (__count <= 0) __builtin_exit(1);
        __done += __count;
    }
}

inline __word __next_length() {
    __word __length;
    __transfer(__receive_some, &__length, sizeof __length);
    return __length;
}

inline void __send(void* __bytes, __word __length) {
    __transfer(__send_some, &__length, sizeof __length);
    __transfer(__send_some, __bytes, __length);
}

// Ends at an inaccessible range, so that a reference that overruns a buffer crashes rather than misleads.
inline char* __allocate(__word __length) {
    const __word __guard = 1 << 16, __size = (__length + 31) / 32 * 32, __mapped = (__size / __guard + 1) * __guard;
    char* __base = __map(0, __mapped + 2 * __guard, __none, __private_anonymous, -1, 0);
    if (__base == (char*)-1 || __protect(__base + __guard, __mapped, __read_write)) __builtin_exit(1);
    return __base + __guard + __mapped - __size;
}

inline char* __receive() {
    __word __length = __next_length();
    char* __bytes = __allocate(__length);
    __transfer(__receive_some, __bytes, __length);
    return __bytes;
}

// The parameter's size and whether it is a pointer; then, if it is or points at a number, that number's size and
// whether it is a float.
struct __shape { __word __size, __points, __number_size, __is_float; };
template <class __T> __T __by_value(__T);
template <class __T> __T& __any();
template <class __T> using __bare = decltype(__by_value(__any<__T>()));

template <class __T> struct __element { typedef __T __type; };
template <class __T, __word __N> struct __element<__T[__N]> : __element<__T> {};
template <class __T> struct __target : __element<__T> { enum { __points = 0 }; };
template <class __T> struct __target<__T*> : __element<__T> { enum { __points = 1 }; };

template <class __T> __shape __shape_of() {
    typedef typename __target<__T>::__type __Number;
    if constexpr (!__is_class(__Number) && !__is_union(__Number) && !__is_enum(__Number)) {
        if constexpr (requires(__Number __number) { __number * __number; }) {
            return {sizeof(__T), __target<__T>::__points, sizeof(__Number), !requires(__Number __n) { __n % __n; }};
        }
    }
    return {sizeof(__T), __target<__T>::__points, 0, 0};
}

struct __buffer { char* __address; __word __length; };

template <__word...> struct __indices {};

template <class __R, class... __T, __word... __I> void __serve(__R (*__reference)(__T...), __indices<__I...>) {
    __shape __shapes[] = {__shape_of<__bare<__T>>()..., {}};
    __send(__shapes, sizeof...(__T) * sizeof(__shape));

    // A buffer comes with the address of the user's global, or with none and is given one.
    __word __count = *(__word*)__receive();
    __buffer* __buffers = (__buffer*)__receive();
    for (__buffer* __b = __buffers; __b < __buffers + __count; __b++) {
        if (!__b->__address) __b->__address = __allocate(__b->__length);
    }
    __send(__buffers, __count * sizeof(__buffer));
    for (__buffer* __b = __buffers; __b < __buffers + __count; __b++) {
        __transfer(__receive_some, __b->__address, __next_length());
    }
    char* __arguments[] = {(void(__I), __receive())..., nullptr};

    __reference(*(__bare<__T>*)__arguments[__I]...);
    for (__buffer* __b = __buffers; __b < __buffers + __count; __b++) __send(__b->__address, __b->__length);
}

template <class __R, class... __T> void __serve(__R (*__reference)(__T...)) {
    __serve(__reference, __indices<__integer_pack(sizeof...(__T))...>());
}
}
#pragma GCC pop_options
