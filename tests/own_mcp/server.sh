# A small MCP server, whose one tool runs a script in the server's own shell. It notes each start in the file `starts`.
answer() { jq -c --argjson result "$1" '{jsonrpc, id, result: $result}' <<<"$line"; }

echo $$ >>starts
while read -r line; do
    case $(jq -r .method <<<"$line") in
    initialize)
        answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    tools/list) answer '{"tools":[{"name":"sh","inputSchema":{"type":"object"}}]}' ;;
    tools/call)
        said=
        eval "$(jq -r .params.arguments.script <<<"$line")"
        answer "$(jq -n --arg text "$said" '{content: [{type: "text", text: $text}]}')" ;;
    esac
done
