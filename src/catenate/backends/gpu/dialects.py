"""The few names in which OpenCL C and CUDA C++ differ."""

from catenate.backends.gpu.records import Variant

_OPENCL = """
#pragma OPENCL FP_CONTRACT OFF
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef char i8; typedef short i16; typedef int i32; typedef long i64; typedef float f32;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#if GROUP_SIZE == 1 /* a CPU's buffers may wrap host memory of any alignment */
typedef uint4 __attribute__((aligned(1))) u128;
#else
typedef uint4 u128;
#endif
#ifdef __clang__
#define COPY_BYTES __builtin_memcpy
#else
#define COPY_BYTES(to, from, size) for (size_t i = 0; i < (size); i++) (to)[i] = (from)[i]
#endif
#define as_u32 as_uint
#define as_u64 as_ulong
#define as_f32 as_float
#define as_f64 as_double
#define high_product32 mul_hi
#define high_product64 mul_hi
#define leading_zeros clz
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#ifdef __OPTIMIZE__
#define FUNCTION static inline __attribute__((always_inline))
#else
#define FUNCTION static inline
#endif
#define GLOBAL __global
#define LOCAL __local
#define TILE __local
#define GROUP ((u32)get_group_id(0))
#if GROUP_SIZE == 1
#define LANE 0u
#define BARRIER
#else
#define LANE ((u32)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#endif
#define TABLE_PARAMETER __global const i64* words
#define TABLE words
#define ADDRESS(buffer, offset) (buffer_at(buffer, table PASS_BUFFERS) + (offset))
"""

_CUDA = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef float f32; typedef double f64; typedef uint4 u128;
#define as_u32 __float_as_uint
#define as_u64(x) ((u64)__double_as_longlong(x))
#define as_f32 __uint_as_float
#define as_f64(x) __longlong_as_double((i64)(x))
#define high_product32 __umulhi
#define high_product64 __umul64hi
#define leading_zeros __clzll
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, 4)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define TILE __shared__
#define GROUP blockIdx.x
#define LANE threadIdx.x
#define BARRIER __syncthreads()
#define BUFFERS
#define PASS_BUFFERS
#define ADDRESS(buffer, offset) ((u8*)((buffer) == TABLE_BUFFER ? (i64)table + (offset) : (offset)))
"""

_CUDA_TABLE_BY_VALUE = """
struct __align__(16) Table {{ i64 words[{words}]; }};
#define TABLE_PARAMETER const __grid_constant__ Table words
#define TABLE words.words
"""

_CUDA_TABLE_IN_MEMORY = """
struct __align__(16) Table {{ i64 words[{words}]; }};
#define TABLE_PARAMETER const i64* __restrict__ words
#define TABLE words
extern "C" __global__ void store_table(const __grid_constant__ Table part, i64* words, u32 count) {{
    const u32 i = blockIdx.x * GROUP_SIZE + threadIdx.x;
    if (i < count) words[i] = part.words[i];
}}
"""

STORED_WORDS = 4080  # per launch of `store_table`: a kernel's arguments may take 32,764 bytes


def opencl(variant: Variant) -> str:
    """OpenCL 1.2 cannot follow stored pointers, so the table names buffers by their place among the arguments."""
    numbers = range(variant.capacity)
    return f"""{_OPENCL}
#define BUFFERS {"".join(f", __global u8* buffer{k}" for k in numbers)}
#define PASS_BUFFERS {"".join(f", buffer{k}" for k in numbers)}
FUNCTION __global u8* buffer_at(u32 number, __global const i64* table BUFFERS) {{
    switch (number) {{ {" ".join(f"case {k}: return buffer{k};" for k in numbers)} }}
    return (__global u8*)table;
}}
"""


def cuda(variant: Variant) -> str:
    table = _CUDA_TABLE_BY_VALUE if variant.capacity else _CUDA_TABLE_IN_MEMORY
    return _CUDA + table.format(words=variant.capacity or STORED_WORDS)
