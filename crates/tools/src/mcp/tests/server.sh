# A small MCP server. It notes in its working folder what it hears, and which processes it starts.
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }

tool=first
echo $$ >>pids
while read -r line; do
    printf '%s\n' "$line" >>heard
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*) answer "{\"tools\":[{\"name\":\"$tool\",\"inputSchema\":{}}]}" ;;
    *'"name":"pid"'*) say $$ ;;
    *'"name":"env"'*) say "$(env | sed 's/=.*//' | tr '\n' ' ')" ;;
    *'"name":"change"'*)
        tool=second
        echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
        say changed ;;
    *'"name":"spawn"'*)
        trap '' TERM
        env -i sleep 600 &
        echo $! >>pids
        setsid sleep 600 &
        echo $! >>pids
        say spawned ;;
    *'"name":"flood"'*) say "$(head -c 17000000 /dev/zero | tr '\0' x)" ;;
    *'"name":"die"'*) kill -s KILL $$ ;;
    esac
done
