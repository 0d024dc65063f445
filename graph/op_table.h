#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tarry::graph {

/// The primitives. Everything else is composed from these in lazy/.
///
/// Each row: enumerator, name, kind, operand count, the dtypes that it computes on. The type of
/// its attributes follows from its kind, in `with_attributes_of`.
// clang-format off
#define TARRY_PRIMITIVES(ROW)                                                                      \
  /* A buffer that the graph is given. */                                                          \
  ROW(Input,      "input",       Source,     0, Any)                                               \
  /* A run-time argument, in every element. */                                                     \
  ROW(Scalar,     "scalar",      Source,     0, Any)                                               \
  /* A run-time argument that places a view. */                                                    \
  ROW(Offset,     "offset",      Source,     0, Integer)                                           \
  /* A literal, in every element. */                                                               \
  ROW(Constant,   "constant",    Source,     0, Any)                                               \
  /* Each element's row-major position. */                                                         \
  ROW(Iota,       "iota",        Source,     0, Integer)                                           \
  /* (base [, offset]) read through a Layout. */                                                   \
  ROW(View,       "view",        Strided,    1, Any)                                               \
  /* (base, values [, offset]): base, with values written through a Layout. */                     \
  ROW(Update,     "update",      Strided,    2, Any)                                               \
  /* (source, index). An index out of range gives zero, and in a scatter writes nothing. */        \
  ROW(Gather,     "gather",      Indexed,    2, Any)                                               \
  /* (base, index, values), added in the order of the axis. */                                     \
  ROW(ScatterAdd, "scatter_add", Indexed,    3, Number)                                            \
  /* The same, but each value replaces what was there. */                                          \
  ROW(Scatter,    "scatter",     Indexed,    3, Any)                                               \
  /* Over equal leading axes. */                                                                   \
  ROW(Matmul,     "matmul",      Matmul,     2, Number)                                            \
  /* One tensor of a convolution from the other two, as convolution.h defines it. */               \
  ROW(Convolve,   "convolution", Convolution, 2, Float)                                            \
  /* Attention, or its gradients, as attention.h defines them. The count is the least. */          \
  ROW(Attention,  "attention",   Attention,  7, Float)                                             \
  /* The positions of the keys in order, or of the first of them, as sort.h defines it. */         \
  ROW(Sort,       "sort",        Sort,       1, Any)                                               \
  /* (terms [, starts]): running results, as scan.h defines them. */                               \
  ROW(Scan,       "scan",        Scan,       1, Any)                                               \
  /* Library routines, as routine.h defines them. */                                               \
  ROW(Fft,                "fft",                 Routine, 1, Float)                                \
  ROW(Cholesky,           "cholesky",            Routine, 1, Float)                                \
  ROW(Lu,                 "lu",                  Routine, 1, Float)                                \
  ROW(TriangularSolve,    "triangular_solve",    Routine, 2, Float)                                \
  ROW(Qr,                 "qr",                  Routine, 1, Float)                                \
  ROW(HouseholderProduct, "householder_product", Routine, 2, Float)                                \
  ROW(Eigh,               "eigh",                Routine, 1, Float)                                \
  ROW(Svd,                "svd",                 Routine, 1, Float)                                \
  ROW(GroupedMatmul,      "grouped_matmul",      Routine, 3, Float)                                \
  /* (buffer, tag). Each is run, used or not. See collective.h. */                                 \
  ROW(AllReduce,     "all_reduce",     Collective, 2, Number)                                      \
  ROW(AllGather,     "all_gather",     Collective, 2, Any)                                         \
  ROW(ReduceScatter, "reduce_scatter", Collective, 2, Number)                                      \
  ROW(Broadcast,     "broadcast",      Collective, 2, Any)                                         \
  ROW(AllToAll,      "all_to_all",     Collective, 2, Any)                                         \
  ROW(Send,          "send",           Collective, 2, Any)                                         \
  ROW(Recv,          "recv",           Collective, 2, Any)                                         \
  /* Over a range of axes, which stay with size one. */                                            \
  ROW(Sum,        "sum",         Reduction,  1, Number)                                            \
  ROW(Prod,       "prod",        Reduction,  1, Number)                                            \
  ROW(Max,        "max",         Reduction,  1, Any)                                               \
  ROW(Min,        "min",         Reduction,  1, Any)                                               \
  /* Elementwise, on operands of one shape. */                                                     \
  ROW(Convert,    "convert",     Conversion, 1, Any)                                               \
  ROW(Identity,   "identity",    Arithmetic, 1, Any)                                               \
  ROW(Neg,        "neg",         Arithmetic, 1, Number)                                            \
  ROW(Abs,        "abs",         Arithmetic, 1, Number)                                            \
  ROW(Exp,        "exp",         Arithmetic, 1, Float)                                             \
  ROW(Exp2,       "exp2",        Arithmetic, 1, Float)                                             \
  ROW(Log,        "log",         Arithmetic, 1, Float)                                             \
  ROW(Sqrt,       "sqrt",        Arithmetic, 1, Float)                                             \
  ROW(Tanh,       "tanh",        Arithmetic, 1, Float)                                             \
  ROW(Erf,        "erf",         Arithmetic, 1, Float)                                             \
  ROW(Sin,        "sin",         Arithmetic, 1, Float)                                             \
  ROW(Cos,        "cos",         Arithmetic, 1, Float)                                             \
  ROW(Tan,        "tan",         Arithmetic, 1, Float)                                             \
  ROW(Asin,       "asin",        Arithmetic, 1, Float)                                             \
  ROW(Acos,       "acos",        Arithmetic, 1, Float)                                             \
  ROW(Sinh,       "sinh",        Arithmetic, 1, Float)                                             \
  ROW(Cosh,       "cosh",        Arithmetic, 1, Float)                                             \
  ROW(Asinh,      "asinh",       Arithmetic, 1, Float)                                             \
  ROW(Acosh,      "acosh",       Arithmetic, 1, Float)                                             \
  ROW(Atanh,      "atanh",       Arithmetic, 1, Float)                                             \
  ROW(Erfc,       "erfc",        Arithmetic, 1, Float)                                             \
  ROW(Log1p,      "log1p",       Arithmetic, 1, Float)                                             \
  ROW(Log2,       "log2",        Arithmetic, 1, Float)                                             \
  ROW(Log10,      "log10",       Arithmetic, 1, Float)                                             \
  ROW(Expm1,      "expm1",       Arithmetic, 1, Float)                                             \
  ROW(Floor,      "floor",       Arithmetic, 1, Float)                                             \
  /* To the nearest whole number. Ties go to even. */                                              \
  ROW(Round,      "round",       Arithmetic, 1, Float)                                             \
  ROW(Add,        "add",         Arithmetic, 2, Number)                                            \
  ROW(Sub,        "sub",         Arithmetic, 2, Number)                                            \
  ROW(Mul,        "mul",         Arithmetic, 2, Number)                                            \
  ROW(Div,        "div",         Arithmetic, 2, Float)                                             \
  ROW(Pow,        "pow",         Arithmetic, 2, Float)                                             \
  ROW(Atan2,      "atan2",       Arithmetic, 2, Float)                                             \
  ROW(CopySign,   "copysign",    Arithmetic, 2, Float)                                             \
  /* The next two round the quotient toward zero. An integer divided by zero gives zero. */        \
  ROW(Quotient,   "quotient",    Arithmetic, 2, Integer)                                           \
  ROW(Fmod,       "fmod",        Arithmetic, 2, Float)                                             \
  ROW(Maximum,    "maximum",     Arithmetic, 2, Any)                                               \
  ROW(Minimum,    "minimum",     Arithmetic, 2, Any)                                               \
  ROW(And,        "and",         Arithmetic, 2, Integer)                                           \
  ROW(Or,         "or",          Arithmetic, 2, Integer)                                           \
  ROW(Xor,        "xor",         Arithmetic, 2, Integer)                                           \
  /* These three read both operands as unsigned. x % 0 is x; a shift counts modulo the width. */   \
  ROW(Modulo,     "modulo",      Arithmetic, 2, Integer)                                           \
  ROW(ShiftRight, "shift_right", Arithmetic, 2, Integer)                                           \
  ROW(ShiftLeft,  "shift_left",  Arithmetic, 2, Integer)                                           \
  /* (position, seed, counter): the first 64 bits of Philox 4x32-10. */                            \
  ROW(Philox,     "philox",      Arithmetic, 3, Integer)                                           \
  ROW(Eq,         "eq",          Comparison, 2, Any)                                               \
  ROW(Ne,         "ne",          Comparison, 2, Any)                                               \
  ROW(Lt,         "lt",          Comparison, 2, Any)                                               \
  ROW(Le,         "le",          Comparison, 2, Any)                                               \
  ROW(Where,      "where",       Selection,  3, Any)
// clang-format on

enum class Op : uint8_t {
#define TARRY_ROW(op, name, kind, arity, domain) op,
  TARRY_PRIMITIVES(TARRY_ROW)
#undef TARRY_ROW
};

/// Ops of one kind share a shape rule. The kinds from Conversion on are elementwise.
enum class Kind : uint8_t {
  Source,
  Strided,
  Indexed,
  Matmul,
  Convolution,
  Attention,
  Sort,
  Scan,
  Routine,
  Collective,
  Reduction,
  Conversion,
  Arithmetic,
  Comparison,
  Selection,
};

enum class Domain : uint8_t { Any, Number, Integer, Float };

struct OpInfo {
  Op op;
  std::string_view name;
  Kind kind;
  size_t arity;
  Domain domain;
};

/// Indexed by Op.
inline constexpr std::array kOps = {
#define TARRY_ROW(op, name, kind, arity, domain) \
  OpInfo{Op::op, name, Kind::kind, arity, Domain::domain},
    TARRY_PRIMITIVES(TARRY_ROW)
#undef TARRY_ROW
};

constexpr const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
constexpr bool is_elementwise(Op op) { return info(op).kind >= Kind::Conversion; }
/// Its value is given with each run, and is no part of the graph.
constexpr bool is_run_time_argument(Op op) { return op == Op::Scalar || op == Op::Offset; }

/// The elementwise op that a reduction folds its elements with.
constexpr Op combiner_of(Op reduction) {
  if (reduction == Op::Sum) return Op::Add;
  if (reduction == Op::Prod) return Op::Mul;
  return reduction == Op::Max ? Op::Maximum : Op::Minimum;
}

constexpr std::optional<Op> op_named(std::string_view name) {
  for (const OpInfo& row : kOps) {
    if (row.name == name) return row.op;
  }
  return std::nullopt;
}

}  // namespace tarry::graph
