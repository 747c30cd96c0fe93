package embedded

import (
	"encoding/binary"

	"github.com/leasefence/leasefence/internal/service/lease"
)

// The keys in Pebble. A header's is headerTag and the namespace. Every other
// is dataTag, the namespace, a zero byte, one of the tags below, and what that
// names. Numbers are 8 bytes, big-endian, so that keys sort as they do.
const (
	headerTag = 'N'
	dataTag   = 'n'

	// heldTag and a token: a lease stored as held. These are loaded at start,
	// and hide an older record of the same lease under endedTag.
	heldTag  = 'H'
	endedTag = 'L'
	// markTag, the mark's kind and its name.
	markTag = 'M'
	// setTag, the set, the entry's key, a zero byte and its number.
	setTag   = 'S'
	eventTag = 'E'
)

const numberBytes = 8

// The key methods append to buf, which is usually the disk's scratch space.

func (ns *namespace) numberKey(buf []byte, tag byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(append(buf, ns.prefix...), tag), uint64(n))
}

func (ns *namespace) markKey(buf []byte, m lease.Mark) []byte {
	return append(append(append(buf, ns.prefix...), markTag, byte(m.Kind)), m.Name...)
}

func (ns *namespace) entryKey(buf []byte, set lease.Set, e lease.Entry) []byte {
	buf = append(append(append(buf, ns.prefix...), setTag, byte(set)), e.Key...)
	return binary.BigEndian.AppendUint64(append(buf, 0), uint64(e.N))
}

func (ns *namespace) parseEntry(key []byte) lease.Entry {
	number := len(key) - numberBytes
	return lease.Entry{Key: string(key[len(ns.prefix)+2 : number-1]), N: int64(binary.BigEndian.Uint64(key[number:]))}
}
