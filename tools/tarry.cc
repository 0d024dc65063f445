#include "command.h"

int main(int argc, char** argv) { return tarry::run_command(argc, argv); }
