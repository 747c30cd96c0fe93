// Package pushes tests plain git push after `leasefence install git`, with the
// built program, over real transports, and against a real forge. It has only tests.
package pushes
