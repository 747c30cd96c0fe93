// Package day holds only the test of a team's day, in which six scripted agents
// share a Django project, a database and a forge, with Leasefence and without.
//
// A bare repository with no protected branch stands in for the forge. Each agent has a work tree,
// and Claude Code's hooks run around its calls. They add columns, review, merge, reset and deploy,
// and they stall, force and retry. The day is run once after `leasefence install`, with the
// manual's staging recipe, `migrate check` before each merge and a TTL of 4 s, and once with no
// Leasefence.
//
// An oracle that never asks Leasefence counts lost commits, merges that break main, duplicate and
// overwritten migrations, resets during another's command, and older deploys over newer. It calls a
// refusal needless if it finds no cause in what another agent did, but does not judge whether a
// real model would have needed telling. Resets between another's commands are counted apart, since
// an agent that is stopped and told whose work it would drop then takes over.
//
// LEASEFENCE_TEST_DAY_TASKS sets the length, with a new project for every 100, and
// LEASEFENCE_TEST_SEED the tasks and choices but not their timing. `go test -artifacts` keeps a
// transcript of every call.
package day
