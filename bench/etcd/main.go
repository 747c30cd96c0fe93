// Etcd is the server that the benchmark compares with, since distributions package one
// that is years old. It is a module of its own, so that only `make bench` has to build it.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
