#pragma once

#include <array>
#include <string>
#include <vector>

#include "tests/oracle/interpreter.h"
#include "tests/programs/expressions.h"
#include "tests/programs/program.h"

namespace tarry::test {

/// What may differ between two runs of one program.
struct Variant {
  double scalar = 0.75;
  /// The size that axes have most often, at first.
  int64_t length = 7;
};

/// Plays a program that may use all of Tarry: any op and dtype, in-place updates, backward passes,
/// replay, bad indices, collectives, autocast, streams, loops and sizes that change.
class Player {
 public:
  enum class Mode : uint8_t {
    Run,
    /// Nothing is cut, on any stream, so that the whole program is one graph. Nothing is replayed,
    /// and work that would be dropped is left out.
    Record,
    /// The same, but all floats depend on the graph's first input, and every op has a history.
    Differentiate,
  };

  explicit Player(Mode mode, Variant variant = {});

  /// It ends by reading every variable and gradient, and dropping them.
  void play(const Program& program);
  /// Under Differentiate. Its two reads are a number that depends on all variables, and then its
  /// derivative. There are none if autograd refuses.
  void differentiate(const Program& program);

  const std::string& listing() const { return listing_; }
  /// What each read was of.
  const std::vector<std::string>& names() const { return names_; }
  /// Under Run, what each gave.
  const std::vector<oracle::Value>& readings() const { return readings_; }
  /// Otherwise, a pending tensor for each, recorded in their order.
  std::vector<Tensor> take_outputs();

 private:
  void repeat(const Program& statements, bool with_new_sizes);
  void run(const Statement& statement);
  void act(int depth);
  void write(int depth);
  void train(int depth);
  void replay(int depth);
  void misindex();
  void communicate(int depth);
  void backward(const Term& y);
  bool backward(const Term& y, const Term& start, bool retains);
  Term gradient_of(const Term& y, const Term& x);
  void cut();
  void read(const Term& x);
  void read_and_drop_all();

  Term variable();
  Term bind(int64_t slot, const Term& x);
  Term bind(const Term& x);
  template <typename... Args>
  void note(fmt::format_string<Args...> line, Args&&... args) {
    listing_ += fmt::format(line, std::forward<Args>(args)...) + "\n";
  }

  Mode mode_;
  Dice dice_;
  Expressions expressions_;
  std::array<Term, 5> variables_;
  std::string listing_;
  std::vector<std::string> names_;
  std::vector<oracle::Value> readings_;
  std::vector<Tensor> kept_;
};

}  // namespace tarry::test
