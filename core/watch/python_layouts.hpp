// Where CPython keeps what a stack is made of, in bytes from the start of each structure, on a 64-bit machine.
//
//   runtime -> interpreter -> thread -> frame -> frame -> ...
//                                         `-> code -> file name, function name, line table
//
// To add a version, print offsetof() for each of these with its headers, and add it to tests/clients/test_stacks.py.
#pragma once

#include <array>
#include <cstdint>

namespace muster {

struct PythonLayout {
  int minor = 0;
  /// From 3.13 the runtime begins with a table of its own offsets. The numbers here are then positions in that table.
  bool is_published = false;
  std::uint64_t first_interpreter = 0;
  std::uint64_t first_thread = 0;
  std::uint64_t next_thread = 0;
  std::uint64_t thread_frame = 0;
  std::uint64_t caller = 0;
  std::uint64_t code = 0;
  std::uint64_t instruction = 0;
  std::uint64_t owner = 0;
  std::uint64_t file_name = 0;
  std::uint64_t function_name = 0;
  std::uint64_t first_line = 0;
  std::uint64_t line_table = 0;
  std::uint64_t bytecode = 0;
};

// clang-format off
constexpr std::array<PythonLayout, 7> python_layouts = {{
    //            interp thread next frame caller code instr owner file name first table bytecode
    { 8, false,   32,    8,     8,   24,   24,    32,  104,  0,    104, 112, 40,   120,  0},
    { 9, false,   32,    8,     8,   24,   24,    32,  104,  0,    104, 112, 40,   120,  0},
    {10, false,   32,    8,     8,   24,   24,    32,  96,   0,    104, 112, 40,   120,  0},
    {11, false,   40,    16,    8,   56,   48,    32,  56,   69,   112, 120, 72,   136,  184},
    {12, false,   40,    72,    8,   56,   8,     0,   56,   70,   112, 120, 68,   136,  192},
    {13, true,    40,    72,    168, 184,  232,   240, 248,  264,  280, 288, 312,  304,  344},
    {14, true,    40,    72,    192, 208,  256,   264, 272,  288,  320, 328, 352,  344,  384},
}};
// clang-format on

}  // namespace muster
