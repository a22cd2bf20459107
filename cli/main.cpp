#include "cli/commands.hpp"

int main(int argc, char** argv) {
  return muster::cli::main({argv + (argc > 0 ? 1 : 0), argv + argc}, muster::current_environment());
}
