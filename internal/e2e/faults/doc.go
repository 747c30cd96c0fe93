// Package faults holds only tests. They put real `leasefence serve` and Redis
// processes under load, break them, and judge what the clients were told. They
// use the service as a client does, and import api and the test kit.
//
// By default each fault strikes once. LEASEFENCE_TEST_FAULT_SECONDS repeats each
// for that long, and LEASEFENCE_TEST_SEED chooses the requests and the timing of
// the faults. How the processes interleave is not up to the seed.
// LEASEFENCE_TEST_BINARY names a leasefence to test instead of building one.
package faults
