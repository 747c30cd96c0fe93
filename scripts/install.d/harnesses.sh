# shellcheck shell=sh
# The real harnesses that internal/e2e/harnesses runs. They stay off PATH, so
# that no test can start a developer's own copy, with its settings and keys.

harnesses="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102"
if [ "$(cat "${tools:?}/harnesses/versions" 2>/dev/null)" != "$harnesses" ]; then
	# shellcheck disable=SC2086 # a list of names
	npm install --prefix "$tools/harnesses" --save-exact --no-audit --no-fund $harnesses
	echo "$harnesses" >"$tools/harnesses/versions"
fi
