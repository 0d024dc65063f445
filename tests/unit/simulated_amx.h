#pragma once

namespace tarry::runtime::cpu {

/// From now on, an instruction of AMX that this processor traps on is carried out in software. One
/// that breaks a rule of Intel's manual ends the process, as it would on a processor with AMX.
void simulate_amx();

}  // namespace tarry::runtime::cpu
