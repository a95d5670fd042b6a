// The stored form of binaries and signatures: integers of 8 bytes, little-endian, and lists that
// start with their length, behind a header with a format version and a checksum.
#ifndef ISAAC_EXECUTION_SERIALIZE_H
#define ISAAC_EXECUTION_SERIALIZE_H

#include "Execution/ArchiveContents.h"

namespace isaac {

std::string serialize(const Binary &binary);
std::string serialize(const detail::ArchiveContents &archive);
/// Puts the header in front of an object's fields.
std::string addHeader(std::string_view body);

/// Whether the bytes start as these forms do.
bool hasHeader(std::string_view bytes);

/// These throw an Error that continues "the file ...", for bytes that are damaged or too new.
Binary readBinary(std::string_view bytes);
detail::ArchiveContents readArchive(std::string_view bytes);

} // namespace isaac

#endif // ISAAC_EXECUTION_SERIALIZE_H
