// Package log keeps opaque records in checksummed, append-only segment files.
//
// A segment is two copies of a header, then frames, then zeros written ahead of the next append:
//
//	+--------+--------+-------+-------+-----+-------+---------+
//	| header | header | frame | frame | ... | close | 0 0 0 0 |
//	+--------+--------+-------+-------+-----+-------+---------+
//	0        4096     8192
//
// A segment is named after its base offset, which is where the segment before it ends. Bytes that
// a file has past that point, such as a torn or refused batch, are not part of the log.
// docs/storage.md has the whole format.
//
// # Words
//
//   - A frame is a record with its length and checksum. A batch is the frames that share one sync.
//   - An offset names a byte of the log. A file position, which the code calls a position, names a
//     byte of one segment: it is the offset less the segment's base.
//   - A segment is raw until it is compressed. File positions count raw bytes in either case, unless
//     they are said to be in the compressed file.
//   - A torn tail is what a crash left of the last batch. Open cuts it off.
//   - Damage is any other bytes that should be records and are not. It stays, and is reported.
//   - A segment is lost if its file is missing, or neither copy of its header is good.
//
// # Mechanisms
//
// Each of these files begins with the invariants that it keeps.
//
//	append.go    appending, and what follows a failed append
//	recovery.go  telling a torn tail from damage, at Open
//	paths.go     noticing that the log's files were moved or replaced
//	watermark.go     how far another process may read the files
//	handle.go    open files and their mappings, shared by readers
//	compress.go  replacing a raw segment with a compressed one
//	mirror.go    keeping several logs the same, byte for byte
//
// # Concurrency
//
// One goroutine at a time, the appender, may call Next, Append, Seal and Close, or use a Mirror.
// Every other method is safe for concurrent use. Log.upkeep is taken before Log.mu, and no file is
// read or written under Log.mu.
package log
