"""The kernels, as templates of source that is both OpenCL C and CUDA C++.

Each defines the function `$name`, which does one group's share of a move. `$convert` makes a `$Target` of a
`$Source`, and `$lanes` of either fill a `$SourceVector` or a `$TargetVector`.
"""

from string import Template

COMMON = """
typedef struct { u32 real, imaginary; } pair32;
typedef struct { u64 real, imaginary; } pair64;
typedef struct { GLOBAL u8 *source, *target; } Place;

#define SHARE Place place, GLOBAL const Move* move, GLOBAL const i64* table, u32 group, LOCAL u128* tile BUFFERS
#define WALK_OF(move) ((GLOBAL const Walk*)(table + (move)->walk))
#define IS_ALIGNED(pointer, Type) (((u32)(size_t)(pointer) & (sizeof(Type) - 1)) == 0)
#define IN_FLIGHT 4 /* loads that a work item starts before its first store */

FUNCTION i64 least(i64 a, i64 b) { return a < b ? a : b; }

/* Step through the outer dims. GPUs divide 32-bit numbers much faster. */
FUNCTION Place locate(Place place, GLOBAL const Walk* walk, u64 index) {
    GLOBAL const Dim* dim = (GLOBAL const Dim*)(walk + 1);
    NO_UNROLL for (i32 left = (i32)walk->rank; left > 0; left--, dim++) {
        u64 extent = dim->extent;
        u64 outer = left == 1 ? 0 : (index | extent) >> 32 ? index / extent : (u32)index / (u32)extent;
        place.source += (i64)(index - outer * extent) * dim->source_stride;
        place.target += (i64)(index - outer * extent) * dim->target_stride;
        index = outer;
    }
    return place;
}
"""

# Teams of work items take a line each, and neighbours in a team take neighbouring elements.
_LINES = Template("""
FUNCTION void $name(SHARE) {
    GLOBAL const Walk* walk = WALK_OF(move);
    const ${convert}_constants constants = ${convert}_read(table + walk->constants);
    const u32 block = group / (u32)walk->segments, shift = GROUP_SIZE == 1 ? 0 : (u32)walk->team_shift;
    const u32 team = 1u << shift, lane = LANE & (team - 1);
    const i64 start = (group - block * (u32)walk->segments) * walk->segment, first = block * walk->group_lines;
    const i64 source_step = walk->source_step, target_step = walk->target_step;
    const u32 length = (u32)least(walk->segment, walk->length - start);
    const u32 lines = (u32)least(walk->group_lines, walk->lines - first);
    place.source += start * source_step;
    place.target += start * target_step;
    NO_UNROLL for (u32 line = LANE >> shift; line < lines; line += GROUP_SIZE >> shift) {
        const Place at = locate(place, walk, first + line);
        $line
    }
}
""")

_STRIDED = """typedef struct $packed { $Source value; } From;
        typedef struct $packed { $Target value; } To;
        FEW_COPIES for (u32 i = lane; i < length; i += team) {
            GLOBAL To* to = (GLOBAL To*)(at.target + i * target_step);
            /* Whole structs, since NVRTC forgets that a member which is itself a struct is packed. */
            const From x = *(GLOBAL const From*)(at.source + i * source_step);
            To y = *to;
            y.value = $convert(x.value, y.value, constants);
            *to = y;
        }"""

# Stores are whole vectors between a ragged head and tail. So are loads, where the source then lines up too.
_ROWS = """GLOBAL const $Source* from = (GLOBAL const $Source*)at.source;
        GLOBAL $Target* to = (GLOBAL $Target*)at.target;
        const u32 gap = (0 - (u32)(size_t)to) & (sizeof($TargetVector) - 1);
        const u32 head = gap % sizeof($Target) ? length : (u32)least(gap / sizeof($Target), length);
        const u32 vectors = (length - head) / $lanes;
        NO_UNROLL for (u32 i = lane; i < length - vectors * $lanes; i += team) {
            const u32 edge = i < head ? i : i + vectors * $lanes;
            to[edge] = $convert(from[edge], to[edge], constants);
        }
        from += head;
        GLOBAL $TargetVector* out = (GLOBAL $TargetVector*)(to + head);
        if (IS_ALIGNED(from, $SourceVector)) {
            NO_UNROLL for (u32 i = lane; i < vectors; i += IN_FLIGHT * team) {
                ${name}_sources x[IN_FLIGHT];
                UNROLL for (u32 k = 0; k < IN_FLIGHT; k++)
                    if (i + k * team < vectors) x[k].vector = ((GLOBAL const $SourceVector*)from)[i + k * team];
                UNROLL for (u32 k = 0; k < IN_FLIGHT; k++)
                    if (i + k * team < vectors) ${name}_put(out + i + k * team, x[k], constants);
            }
        } else {
            NO_UNROLL for (u32 i = lane; i < vectors; i += team) {
                ${name}_sources x;
                UNROLL for (u32 k = 0; k < $lanes; k++) x.lane[k] = from[i * $lanes + k];
                ${name}_put(out + i, x, constants);
            }
        }"""

# A CPU's compiler chooses its own vectors, and the C library's copy beats them by a quarter.
_SERIAL_COPY = "COPY_BYTES(at.target, at.source, length * sizeof($Source));"
_SERIAL_ROWS = """GLOBAL const $Source* restrict from = (GLOBAL const $Source*)at.source;
        GLOBAL $Target* restrict to = (GLOBAL $Target*)at.target;
        for (size_t i = 0; i < length; i++) to[i] = $convert(from[i], to[i], constants);"""

_VECTORS = """
typedef union { $SourceVector vector; $Source lane[$lanes]; } ${name}_sources;
typedef union { $TargetVector vector; $Target lane[$lanes]; } ${name}_targets;
FUNCTION void ${name}_put(GLOBAL $TargetVector* to, ${name}_sources x, ${convert}_constants constants) {
    ${name}_targets y;
    y.vector = *to; /* compilers drop this load unless the conversion accumulates */
    UNROLL for (u32 k = 0; k < $lanes; k++) y.lane[k] = $convert(x.lane[k], y.lane[k], constants);
    *to = y.vector;
}
"""

# The other kernels read blocks into a tile of local memory, and write the tile out as blocks of another shape.
TILING = """
/* Lines of adjacent elements. Element c of line r is cell `first + r * line_step + c * step` of the tile. */
typedef struct { GLOBAL u8* data; i64 stride; u32 lines, length, first, line_step, step; } Block;

/* With a gap after every 128 bytes, the cells of a column fall into different banks. */
#define CELL(Type, index) ((LOCAL Type*)tile)[(index) + (index) / (128 / sizeof(Type)) * (3 / sizeof(Type) + 1)]

/* The line of element i, by multiplication: exact for all that a tile can hold. */
FUNCTION u32 reciprocal(u32 length) { return 0x7FFFFFFFu / length + 1; }
FUNCTION u32 line_of(u32 i, u32 inverse) { return high_product32(2 * i, inverse); }
FUNCTION u32 cell_of(Block block, u32 i, u32 inverse) {
    const u32 line = line_of(i, inverse);
    return block.first + line * block.line_step + (i - line * block.length) * block.step;
}
FUNCTION GLOBAL u8* element_at(Block block, u32 i, u32 inverse, u32 size) {
    const u32 line = line_of(i, inverse);
    return block.data + line * block.stride + (i - line * block.length) * size;
}
/* How many elements, from the first, can go as aligned vectors. */
FUNCTION u32 in_vectors(Block block, u32 size, u32 lanes) {
    const bool is_dense = block.stride == block.length * size;
    const u32 places = (u32)(size_t)block.data | (is_dense ? 0 : (u32)block.stride | block.length * size);
    return places % (size * lanes) ? 0 : block.lines * block.length / lanes * lanes;
}
"""

# `$Memory` is the type of the block's elements, and `$exchange` moves one between `element` and `cell`.
TRANSFER = Template("""
FUNCTION void $name(Block block, u32 lane, u32 team, LOCAL u128* tile, ${convert}_constants constants) {
    const u32 inverse = reciprocal(block.length), whole = in_vectors(block, sizeof($Memory), $lanes);
    FEW_COPIES for (u32 i = lane * $lanes; i < whole; i += team * $lanes) {
        GLOBAL $Vector* vector = (GLOBAL $Vector*)element_at(block, i, inverse, sizeof($Memory));
        union { $Vector vector; $Memory lane[$lanes]; } x;
        x.vector = *vector;
        UNROLL for (u32 k = 0; k < $lanes; k++) {
            $Memory* element = &x.lane[k];
            LOCAL $Cell* cell = &CELL($Cell, cell_of(block, i + k, inverse));
            $exchange;
        }
        if ($stores) *vector = x.vector;
    }
    FEW_COPIES for (u32 i = whole + lane; i < block.lines * block.length; i += team) {
        GLOBAL $Memory* element = (GLOBAL $Memory*)element_at(block, i, inverse, sizeof($Memory));
        LOCAL $Cell* cell = &CELL($Cell, cell_of(block, i, inverse));
        $exchange;
    }
}
""")

SERIAL_TRANSFER = Template("""
FUNCTION void $name(Block block, u32 lane, u32 team, LOCAL u128* tile, ${convert}_constants constants) {
    for (size_t line = 0; line < block.lines; line++) {
        GLOBAL $Memory* element = (GLOBAL $Memory*)(block.data + (i64)line * block.stride);
        LOCAL $Cell* cell = (LOCAL $Cell*)tile + block.first + line * block.line_step;
        for (u32 i = 0; i < block.length; i++, element++, cell += block.step) $exchange;
    }
}
""")

# Lines are adjacent in the source, and their elements in the target.
_TILES = """
FUNCTION void $name(SHARE) {
    GLOBAL const Walk* walk = WALK_OF(move);
    const ${convert}_constants constants = ${convert}_read(table + walk->constants);
    const u32 blocks = (u32)((walk->lines + walk->group_lines - 1) / walk->group_lines);
    const u32 strip = group / (u32)walk->segments, outer = strip / blocks;
    const i64 start = (group - strip * (u32)walk->segments) * walk->segment;
    const i64 first = (strip - outer * blocks) * walk->group_lines;
    const u32 length = (u32)least(walk->segment, walk->length - start);
    const u32 lines = (u32)least(walk->group_lines, walk->lines - first);
    const Place at = locate(place, walk, outer);
    const Block in = {
        at.source + start * walk->source_step + first * sizeof($Source), walk->source_step, length, lines, 0, lines, 1
    };
    const Block out = {
        at.target + first * walk->target_step + start * sizeof($Target), walk->target_step, lines, length, 0, 1, lines
    };
    ${name}_load(in, LANE, GROUP_SIZE, tile, constants);
    BARRIER;
    ${name}_store(out, LANE, GROUP_SIZE, tile, constants);
}
"""

# A band is narrow moves that lie side by side in the rows of one array, the whole. Teams take a move each.
_BAND = Template("""
FUNCTION void $name(SHARE) {
    GLOBAL const Walk* walk = WALK_OF(move);
    const i64 first = group * walk->group_lines;
    const u32 lines = (u32)least(walk->group_lines, walk->lines - first), width = (u32)walk->width;
    const u32 shift = (u32)walk->team_shift, team = 1u << shift;
    const Block whole = {place.$whole + first * walk->${whole}_step, walk->${whole}_step, lines, width, 0, width, 1};
    $before
    NO_UNROLL for (u32 member = LANE >> shift; member < (u32)walk->members; member += GROUP_SIZE >> shift) {
        GLOBAL const Walk* own = WALK_OF(move + member);
        GLOBAL u8* data = ADDRESS(move[member].${piece}_buffer, move[member].$piece) + first * own->${piece}_step;
        const Block piece = {data, own->${piece}_step, lines, (u32)own->length, (u32)own->column, width, 1};
        ${name}_$transfer(piece, LANE & (team - 1), team, tile, ${convert}_read(table + own->constants));
    }
    $after
}
""")
_WHOLE = "(whole, LANE, GROUP_SIZE, tile, ${convert}_read(table + walk->constants));"

_TEMPLATES = {
    "rows": _VECTORS + _LINES.safe_substitute(line=_ROWS),
    "strided": _LINES.safe_substitute(line=_STRIDED),
    "tiles": _TILES,
    "interleave": _BAND.safe_substitute(
        whole="target", piece="source", transfer="load", before="", after="BARRIER;\n    ${name}_store" + _WHOLE
    ),
    "deinterleave": _BAND.safe_substitute(
        whole="source", piece="target", transfer="store", before="${name}_load" + _WHOLE + "\n    BARRIER;", after=""
    ),
}

# The kernels that use the tile, and which of their two transfers converts.
CONVERTING_TRANSFER = {"tiles": "store", "interleave": "load", "deinterleave": "store"}


def template(kernel: str, serial: bool, copies: bool) -> Template:
    if serial and kernel == "rows":
        return Template(_LINES.safe_substitute(line=_SERIAL_COPY if copies else _SERIAL_ROWS))
    return Template(_TEMPLATES[kernel])


# `launch` holds the first row, the number of rows, and the groups per row if all have as many, else 0.
ENTRY = Template("""
KERNEL void run_moves(TABLE_PARAMETER, const u128 launch BUFFERS) {
    TILE u128 tile[$tile_vectors];
    GLOBAL const i64* table = TABLE;
    GLOBAL const Move* move = (GLOBAL const Move*)table + launch.x;
    if (launch.z) {
        move += GROUP / launch.z;
    } else {
        for (u32 count = launch.y; count > 1; count -= count / 2)
            if (move[count / 2].first_group <= GROUP) move += count / 2;
    }
    const Place place = {ADDRESS(move->source_buffer, move->source), ADDRESS(move->target_buffer, move->target)};
    const u32 group = GROUP - (u32)move->first_group;
    switch ((u32)WALK_OF(move)->routine) {
$cases
    }
}
""")
