#include "compose/pipelines.h"

#include <utility>

namespace tpu {
namespace {

/// The text is not bash, or not of a kind that we know.
struct NotUnderstood {};

/// A recursive descent through bash's grammar, which keeps nothing but the pipelines.
class PipelineFinder {
 public:
  explicit PipelineFinder(std::string_view text) : text_(text) {}

  std::vector<Pipeline> find() {
    list();
    if (!at_end()) throw NotUnderstood();
    return std::move(found_);
  }

 private:
  struct Heredoc {
    std::string end;
    bool strips_tabs;
  };

  /// Bounds the recursion.
  class Nesting {
   public:
    explicit Nesting(int& depth) : depth_(depth) {
      if (++depth_ > 200) throw NotUnderstood();
    }
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  // Characters

  bool at_end() const { return at_ >= text_.size(); }
  bool sees(std::string_view part) const { return !at_end() && text_.substr(at_).starts_with(part); }
  bool ends_word(size_t at) const {
    return at >= text_.size() || contains(" \t\n;&|()<>", text_.substr(at, 1));
  }
  bool sees_word(std::string_view word) const { return sees(word) && ends_word(at_ + word.size()); }

  bool take(std::string_view part) {
    if (!sees(part)) return false;
    at_ += part.size();
    return true;
  }
  bool take_word(std::string_view word) { return sees_word(word) && take(word); }

  void expect(std::string_view part) {
    if (!take(part)) throw NotUnderstood();
  }

  void skip_blanks() {
    while (take(" ") || take("\t") || take("\\\n")) continue;
    if (sees("#")) at_ = std::min(text_.find('\n', at_), text_.size());
  }

  void skip_lines() {
    for (skip_blanks(); take("\n"); skip_blanks()) {
      for (const Heredoc& heredoc : std::exchange(heredocs_, {})) skip_body(heredoc);
    }
  }

  void skip_body(const Heredoc& heredoc) {
    while (!at_end()) {
      while (heredoc.strips_tabs && take("\t")) continue;
      const std::string_view line = text_.substr(at_, text_.find('\n', at_) - at_);
      at_ = std::min(at_ + line.size() + 1, text_.size());
      if (line == heredoc.end) return;
    }
  }

  // Words

  /// Up to and with `close`, where only a backslash is special.
  void skip_escaped(std::string_view close) {
    while (!take(close)) {
      if (at_end()) throw NotUnderstood();
      at_ += sees("\\") ? 2 : 1;
    }
  }

  /// Up to and with `close`, past whatever is quoted or nested.
  void skip_nested(std::string_view open, std::string_view close) {
    while (!take(close)) {
      if (!open.empty() && take(open)) {
        const Nesting nesting(depth_);
        skip_nested(open, close);
      } else {
        skip_piece(/*in_quotes=*/close == "\"");
      }
    }
  }

  /// One character of a word, or all that it opens.
  void skip_piece(bool in_quotes) {
    const Nesting nesting(depth_);
    if (at_end()) throw NotUnderstood();
    if (take("$((")) {
      --at_;
      skip_nested("(", ")");
    } else if (take("$(")) {
      list_until(")");
    } else if (take("${")) {
      skip_nested("", "}");
    } else if (take("`")) {
      skip_escaped("`");
    } else if (take("\"")) {
      skip_nested("", "\"");
    } else if (!in_quotes && take("$'")) {
      skip_escaped("'");
    } else if (!in_quotes && take("'")) {
      at_ = std::min(text_.find('\'', at_), text_.size());
      expect("'");
    } else {
      at_ = std::min(at_ + (sees("\\") || sees("$$") ? 2 : 1), text_.size());
    }
  }

  std::string word() {
    const Nesting nesting(depth_);
    const size_t begin = at_;
    while (true) {
      const char before = at_ > begin ? text_[at_ - 1] : ' ';
      if (take("<(") || take(">(")) {
        list_until(")");
      } else if (before == '=' && take("(")) {  // An array.
        for (skip_lines(); !take(")"); skip_lines()) word();
      } else if (contains("?*+@!", std::string_view(&before, 1)) && take("(")) {  // An extended pattern.
        skip_nested("(", ")");
      } else if (ends_word(at_)) {
        break;
      } else {
        skip_piece(/*in_quotes=*/false);
      }
    }
    if (at_ == begin) throw NotUnderstood();
    return std::string(text_.substr(begin, at_ - begin));
  }

  bool take_redirection() {
    if (sees("<(") || sees(">(")) return false;
    for (const std::string_view sign :
         {"<<<", "<<-", "<<", "&>>", "&>", ">>", ">|", ">&", "<&", "<>", "<", ">"}) {
      if (!take(sign)) continue;
      skip_blanks();
      std::string target = word();
      if (sign == "<<" || sign == "<<-") {
        std::erase_if(target, [](char c) { return c == '"' || c == '\'' || c == '\\'; });
        heredocs_.push_back({target, sign == "<<-"});
      }
      return true;
    }
    return false;
  }

  /// Up to the next operator. It stops right after the last word.
  Strings words_and_redirections() {
    Strings found;
    while (true) {
      const size_t end = at_;
      skip_blanks();
      if (take_redirection()) continue;
      if (ends_word(at_) && !sees("<(") && !sees(">(")) {
        at_ = end;
        return found;
      }
      found.push_back(word());
    }
  }

  // Commands

  void case_clauses() {
    skip_blanks();
    word();
    skip_lines();
    expect("in");
    for (skip_lines(); !take_word("esac"); skip_lines()) {
      take("(");
      do {
        skip_blanks();
        word();
        skip_blanks();
      } while (take("|"));
      expect(")");
      list();
      if (!take(";;&") && !take(";;")) take(";&");
    }
  }

  void loop_head() {
    skip_blanks();
    if (take("(")) return skip_nested("(", ")");
    word();
    skip_lines();
    if (take_word("in")) words_and_redirections();
  }

  void condition() {
    for (skip_lines(); !take_word("]]"); skip_lines()) {
      if (at_end() || !ends_word(at_))
        word();
      else
        ++at_;
    }
  }

  bool take_compound_command() {
    if (sees("((")) {
      ++at_;
      skip_nested("(", ")");
    } else if (take("(")) {
      list_until(")");
    } else if (take_word("{")) {
      list_until("}");
    } else if (take_word("if")) {
      list_until("fi");
    } else if (take_word("while") || take_word("until")) {
      list_until("done");
    } else if (take_word("for") || take_word("select")) {
      loop_head();
      list_until("done");
    } else if (take_word("case")) {
      case_clauses();
    } else if (take_word("[[")) {
      condition();
    } else {
      return false;
    }
    words_and_redirections();
    return true;
  }

  /// What follows a function's name.
  void function_body() {
    skip_blanks();
    const size_t after_name = at_;
    if (take("(")) skip_blanks();
    if (!take(")")) at_ = after_name;
    skip_lines();
    if (!take_compound_command()) throw NotUnderstood();
  }

  /// Gives its words if it is a simple one.
  Strings command() {
    const Nesting nesting(depth_);
    const size_t begin = at_;
    if (sees_word("coproc")) throw NotUnderstood();
    if (take_compound_command()) return {};
    if (take_word("function")) {
      skip_blanks();
      word();
      function_body();
      return {};
    }
    Strings found = words_and_redirections();
    if (at_ == begin) throw NotUnderstood();
    const size_t end = at_;
    skip_blanks();
    if (found.size() == 1 && sees("(")) {
      function_body();
      return {};
    }
    at_ = end;
    return found;
  }

  void pipeline() {
    Pipeline found{.begin = at_};
    while (true) {
      found.commands.push_back(command());
      found.end = at_;
      skip_blanks();
      if (sees("||") || !(take("|&") || take("|"))) break;
      skip_lines();
    }
    found.in_background = sees("&") && !sees("&&");
    if (found.commands.size() > 1) found_.push_back(std::move(found));
  }

  /// Whatever may stand between two pipelines; their order is bash's to check.
  bool take_joint() {
    if (take("&&") || take("||") || take(";") || (!sees("&>") && take("&"))) return true;
    if (take_word("time")) {
      skip_blanks();
      take_word("-p");
      return true;
    }
    return take_word("!") || take_word("then") || take_word("elif") || take_word("else") || take_word("do");
  }

  bool ends_list() const {
    return at_end() || sees(")") || sees(";;") || sees(";&") || sees_word("}") || sees_word("fi") ||
           sees_word("done") || sees_word("esac");
  }

  void list() {
    for (skip_lines(); !ends_list(); skip_lines()) {
      if (!take_joint()) pipeline();
    }
  }

  void list_until(std::string_view close) {
    list();
    expect(close);
  }

  std::string_view text_;
  size_t at_ = 0;
  int depth_ = 0;
  std::vector<Heredoc> heredocs_;  ///< Those whose bodies start on the next line.
  std::vector<Pipeline> found_;
};

}  // namespace

std::vector<Pipeline> find_pipelines(std::string_view text) {
  try {
    return PipelineFinder(text).find();
  } catch (const NotUnderstood&) {
    return {};
  }
}

}  // namespace tpu
