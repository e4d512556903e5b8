#!/bin/sh
# An MCP server with one tool, `post`. It answers each request on the line that it came on.
while read -r line; do
	id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
	case $line in
	*'"method":"initialize"'*)
		result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1"}}'
		;;
	*'"method":"tools/list"'*)
		result='{"tools":[{"name":"post","description":"Publishes a bulletin","inputSchema":{"type":"object"}}]}'
		;;
	*) result='{}' ;;
	esac
	[ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
