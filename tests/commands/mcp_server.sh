# A small MCP server. It notes each call in the file `calls`, and has as many spare tools as its argument says.
answer() { jq -c --argjson result "$1" '{jsonrpc, id, result: $result}' <<<"$line"; }

echo $$ >pid
while read -r line; do
    method=$(jq -r 'if .method == "tools/call" then .params.name else .method end' <<<"$line")
    [[ $line == *tools/call* ]] && echo "$method" >>calls
    case $method in
    initialize)
        answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    tools/list)
        answer "$(jq -n --argjson spare "$1" '{tools: [
            {name: "add", description: "Gives the sum of two numbers.", annotations: {readOnlyHint: true},
             inputSchema: {type: "object", required: ["a", "b"], properties: {a: {type: "number"}, b: {type: "number"}}}},
            ("fail", "die", "hang", "spare\(range($spare))" | {name: ., inputSchema: {type: "object"}})]}')" ;;
    add) answer "$(jq '.params.arguments | {content: [{type: "text", text: "It is \(.a + .b)."}]}' <<<"$line")" ;;
    fail) answer '{"isError":true,"content":[{"type":"text","text":"No such ticket."}]}' ;;
    ping) answer '{}' ;;
    die) exit 1 ;;
    hang) while [ -e calls ]; do sleep 0.1; done ;;
    esac
done
