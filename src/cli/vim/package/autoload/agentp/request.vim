" Permissions and questions. The oldest is on offer in the side buffer, and :AgentpReply answers it.

let s:open = []
let s:offered = {}

function! agentp#request#add(turn, event) abort
  " With --yolo, agentp answers these itself.
  if a:event.kind !=# 'permission' || index(a:turn.arguments, '--yolo') == -1
    call add(s:open, extend({'turn': a:turn, 'answers': [], 'is_sent': 0, 'is_back': 0}, a:event))
  endif
endfunction

function! agentp#request#drop(is_meant) abort
  call filter(s:open, {_, request -> !a:is_meant(request)})
endfunction

function! agentp#request#is_open() abort
  return !empty(s:offered)
endfunction

" Puts the oldest on offer, and gives the lines that show it.
function! agentp#request#offer() abort
  let waiting = filter(copy(s:open), '!v:val.is_sent')
  let [before, s:offered] = [s:offered, get(waiting, 0, {})]
  if empty(s:offered)
    return []
  endif
  let [details, asked, usage] = s:offered.kind ==# 'permission' ? s:permission(s:offered) : s:question(s:offered)
  " An announcement would cover the reason why an answer was refused.
  if s:offered isnot before && !s:offered.is_back
    call agentp#notify(':AgentpReply to "' . asked[0] . '"', 'Question')
    call agentp#update(1)
  endif
  let more = len(waiting) > 1 ? [printf('(%d more after this)', len(waiting) - 1)] : []
  return [''] + details + asked + map(usage, '"  :AgentpReply " . v:val') + more
endfunction

function! agentp#request#reply(typed) abort
  let [request, typed] = [s:offered, trim(a:typed)]
  if empty(request) || request.is_sent || empty(filter(copy(s:open), 'v:val is request'))
    return agentp#notify(empty(request) ? 'nothing is waiting' : 'that has been answered already', 'WarningMsg')
  elseif request.kind ==# 'permission'
    let words = ['--'] + matchlist(typed, '^\(\S*\)\s*\(.*\)')[1:2]
  elseif typed ==? 'reject'
    let words = ['reject']
  elseif len(add(request.answers, typed)) < len(request.questions)
    return agentp#update(0)
  else
    let words = ['--'] + request.answers
  endif
  let request.answers = []
  try
    let arguments = ['reply'] + s:server(request.turn) + [request.id] + words
    let request.job = agentp#job#start(arguments, [], {_ -> 0}, function('s:replied', [request]))
    let request.is_sent = 1
    call agentp#update(0)
  catch /^agentp: /
    call agentp#notify(v:exception[len('agentp: '):], 'ErrorMsg')
  endtry
endfunction

function! agentp#request#complete(lead, line, position) abort
  if get(s:offered, 'kind', '') !=# 'question'
    return "once\nalways\nreject"
  endif
  return join(map(copy(s:offered.questions[len(s:offered.answers)].options), 'v:val.label') + ['reject'], "\n")
endfunction

function! s:replied(request, failure) abort
  if !empty(a:failure)
    " Only agentp#request#offer() may change what is on offer: an answer to the next one may be half typed.
    let [a:request.is_sent, a:request.is_back] = [0, 1]
    call agentp#notify(a:failure, 'ErrorMsg')
  endif
endfunction

" `agentp reply` finds any server but one that the user has named.
function! s:server(turn) abort
  let at = match(a:turn.arguments, '^--server')
  return at == -1 ? [] : a:turn.arguments[at : at + (a:turn.arguments[at] !~# '=')] + ['-C', a:turn.directory]
endfunction

function! s:permission(request) abort
  let target = a:request.command is v:null ? join(a:request.patterns, "\n") : a:request.command
  let grant = empty(a:request.always) ? '' : '    (' . join(a:request.always, ', ') . ')'
  let diff = a:request.diff is v:null ? [] : agentp#log#lines(a:request.diff)
  let asked = agentp#log#lines(printf('Allow %s: %s', a:request.tool, target))
  return [diff, asked, ['once', 'always' . strtrans(grant), 'reject [what to do instead]']]
endfunction

function! s:question(request) abort
  let [at, total] = [len(a:request.answers), len(a:request.questions)]
  let question = a:request.questions[at]
  let asked = [question.text . (total > 1 ? printf(' (%d of %d)', at + 1, total) : '')]
  for option in question.options
    let description = index(['', option.label], option.description) == -1 ? ' (' . option.description . ')' : ''
    call add(asked, printf('  %d. %s%s', len(asked), option.label, description))
  endfor
  let numbers = empty(question.options) ? [] : [question.multiple ? '{number},{number}' : '{number}']
  return [[], agentp#log#lines(join(asked, "\n") . "\n"), numbers + (question.closed ? [] : ['{your own words}']) + ['reject']]
endfunction
