// A packet pipeline with a real miscompile in it: NVVM up to 13.0 duplicates a lane of the swapped header.

#define LANES 64
#define ROUNDS 4

struct Route {
    unsigned prefix;
    unsigned mask;
    int port;
};

struct Counters {
    unsigned packets;
    unsigned dropped;
    unsigned largest;
};

enum Verdict { Forward, Mirror, Drop };

__constant__ unsigned sbox[16] = {12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2};

__device__ inline unsigned rotate_left(unsigned value, int bits) {
    return (value << bits) | (value >> (32 - bits));
}

__device__ inline unsigned big_endian(unsigned w) {
    return __byte_perm(w, 0u, 0x0123u);
}

__device__ unsigned substitute(unsigned word) {
    unsigned result = 0;
    for (int nibble = 0; nibble < 8; ++nibble) {
        unsigned index = (word >> (4 * nibble)) & 15;
        result |= sbox[index] << (4 * nibble);
    }
    return result;
}

__device__ unsigned scramble(unsigned word, unsigned key) {
    for (int round = 0; round < ROUNDS; ++round) {
        word ^= key;
        word = substitute(word);
        word = rotate_left(word, 7);
        key = key * 1664525u + 1013904223u;
    }
    return word;
}

__device__ unsigned crc32_step(unsigned crc, unsigned char byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) {
        if (crc & 1) {
            crc = (crc >> 1) ^ 0xedb88320u;
        } else {
            crc >>= 1;
        }
    }
    return crc;
}

__device__ unsigned crc32(const unsigned *words, int count) {
    unsigned crc = 0xffffffffu;
    for (int i = 0; i < count; ++i) {
        unsigned word = words[i];
        crc = crc32_step(crc, word & 255);
        crc = crc32_step(crc, (word >> 8) & 255);
        crc = crc32_step(crc, (word >> 16) & 255);
        crc = crc32_step(crc, word >> 24);
    }
    return ~crc;
}

__device__ unsigned short checksum(const unsigned *words, int count) {
    unsigned sum = 0;
    for (int i = 0; i < count; ++i) {
        sum += words[i] & 0xffff;
        sum += words[i] >> 16;
    }
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return static_cast<unsigned short>(~sum);
}

__device__ Route route_at(int index) {
    Route route;
    route.mask = 0xffffffffu << (28 - 4 * index);
    route.prefix = (0x13572468u * (index + 1)) & route.mask;
    route.port = index + 1;
    return route;
}

__device__ int longest_match(unsigned address) {
    int port = 0;
    int best = -1;
    for (int index = 0; index < 6; ++index) {
        Route route = route_at(index);
        int length = __popc(route.mask);
        if ((address & route.mask) == route.prefix && length > best) {
            best = length;
            port = route.port;
        }
    }
    return port;
}

__device__ Verdict classify(unsigned hash, int port) {
    switch (hash % 5) {
        case 0:
            return Drop;
        case 1:
            return port > 2 ? Mirror : Forward;
        default:
            return Forward;
    }
}

template <typename T>
__device__ T clamp(T value, T low, T high) {
    if (value < low) return low;
    if (value > high) return high;
    return value;
}

template <typename T>
__device__ T warp_sum(T value) {
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffffu, value, offset);
    }
    return value;
}

__device__ void tally(Counters &counters, Verdict verdict, unsigned length) {
    counters.packets += 1;
    if (verdict == Drop) {
        counters.dropped += 1;
    }
    counters.largest = max(counters.largest, length);
}

__device__ unsigned bucket_of(unsigned length) {
    unsigned bucket = 0;
    while (length > 16 && bucket < 7) {
        length /= 2;
        bucket += 1;
    }
    return bucket;
}

__device__ unsigned pace(unsigned credit, unsigned length) {
    unsigned refill = 3 * length / 4;
    credit = clamp(credit + refill, 0u, 4096u);
    if (credit >= length) {
        credit -= length;
    }
    return credit;
}

__device__ unsigned flow_hash(const unsigned *words) {
    unsigned hash = 2166136261u;
    for (int i = 0; i < 4; ++i) {
        hash ^= words[i];
        hash *= 16777619u;
    }
    hash ^= hash >> 15;
    return hash;
}

extern "C" __global__ void pipeline(const uint4 *in, unsigned *out, unsigned *digests, unsigned *stats, unsigned key) {
    __shared__ ulonglong4 slots[LANES];
    __shared__ unsigned histogram[8];
    const int lane = threadIdx.x;
    if (lane < 8) {
        histogram[lane] = 0;
    }
    __syncthreads();

    const unsigned *raw = reinterpret_cast<const unsigned *>(in + lane);
    unsigned hash = flow_hash(raw);
    unsigned crc = crc32(raw, 4);
    unsigned short sum = checksum(raw, 4);
    int port = longest_match(hash);
    Verdict verdict = classify(hash, port);
    unsigned length = clamp(crc % 2000, 20u, 1500u);

    Counters counters = {0, 0, 0};
    tally(counters, verdict, length);
    atomicAdd(&histogram[bucket_of(length)], 1);
    unsigned credit = 512;
    for (int burst = 0; burst < 3; ++burst) {
        credit = pace(credit, length);
    }
    digests[lane] = scramble(crc, key) + sum + credit;

    uint4 *mine = reinterpret_cast<uint4 *>(&slots[threadIdx.x]);
    *mine = in[threadIdx.x];
    mine->x = big_endian(mine->x);
    mine->y = big_endian(mine->y);
    mine->z = big_endian(mine->z);
    mine->w = big_endian(mine->w);
    __syncthreads();

    const unsigned *words = reinterpret_cast<const unsigned *>(slots);
    for (int k = 0; k < 4; ++k) {
        out[4 * threadIdx.x + k] = words[8 * threadIdx.x + k];
    }

    unsigned dropped = warp_sum(counters.dropped);
    unsigned packets = warp_sum(counters.packets);
    if (lane % 32 == 0) {
        atomicAdd(&stats[8], dropped);
        atomicAdd(&stats[9], packets);
    }
    atomicMax(&stats[10], counters.largest);
    if (lane < 8) {
        stats[lane] = histogram[lane];
    }
}

__global__ void reset(unsigned *stats, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        stats[i] = 0;
    }
}

__global__ void merge(const unsigned *partial, unsigned *total, int parts) {
    unsigned sum = 0;
    for (int part = 0; part < parts; ++part) {
        sum += partial[part * 11 + threadIdx.x];
    }
    total[threadIdx.x] = sum;
}
