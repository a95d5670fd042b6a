// Lists and text that a call takes without copying them.
#ifndef ISAAC_BORROWED_H
#define ISAAC_BORROWED_H

#include "isaac/Export.h"

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace isaac {

/// The type of a parameter that takes a braced list, a vector, an array or a span.
template <typename T>
class List : public std::span<const T> {
public:
  using std::span<const T>::span;
  List(std::span<const T> items) : std::span<const T>(items) {}
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// A string view that keeps a temporary string alive, so that options can be given a name.
class Text : public std::string_view {
public:
  Text() = default;
  Text(std::string_view text) : std::string_view(text) {}
  Text(const char *text) : std::string_view(text) {}
  Text(const std::string &text) : std::string_view(text) {}
  Text(std::string &&text) : owner(std::make_shared<const std::string>(std::move(text))) {
    std::string_view::operator=(*owner);
  }

private:
  std::shared_ptr<const std::string> owner;
};

} // namespace isaac

#endif // ISAAC_BORROWED_H
