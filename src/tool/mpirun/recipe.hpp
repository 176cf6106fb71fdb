// What makes each MPI run on Weft.
#pragma once

#include "mpirun/process.hpp"

#include <utility>

namespace weft::mpirun {

enum class Mpi { open_mpi_4, open_mpi_5, mpich };

using Variables = std::vector<std::pair<std::string, std::string>>;

/// Asks the launcher. Throws if it belongs to no MPI that can run on Weft.
Mpi recognise(const std::string& launcher);

/// They work under any launcher, srun included. Throws if the provider cannot be found.
Variables variables_for(Mpi mpi);

/// The launcher with the user's arguments, and with those that carry these variables to all ranks.
Words command_for(Mpi mpi, const std::string& launcher, const Words& arguments,
                  const Variables& variables);

} // namespace weft::mpirun
