" Runs agentp in the background, the same way in Vim and Neovim.

" on_line gets each line of standard output. After the last, on_end gets the reason for a failure, or ''.
function! agentp#job#start(arguments, input, on_line, on_end) abort
  let command = [expand(get(g:, 'agentp_program', 'agentp'))] + a:arguments
  if !executable(command[0])
    throw 'agentp: cannot run ' . command[0] . '; put it on PATH, or set g:agentp_program'
  endif
  let job = {'on_line': a:on_line, 'on_end': a:on_end, 'unfinished': '', 'errors': [], 'awaited': 2}
  if has('nvim')
    " Detached, since Neovim kills its other jobs two seconds after it quits, perhaps before the turn is aborted.
    let job.handle = jobstart(command, {'detach': 1,
          \ 'on_stdout': {_, pieces, __ -> s:take_pieces(job, pieces)},
          \ 'stderr_buffered': 1,
          \ 'on_stderr': {_, lines, __ -> [extend(job.errors, lines), s:count_down(job)]},
          \ 'on_exit': {_, status, __ -> s:count_down(extend(job, {'status': status}))}})
    " It may have ended already, and then its exit says why.
    silent! call chansend(job.handle, a:input + [''])
    silent! call chanclose(job.handle, 'stdin')
  else
    " Writing to a pipe would block Vim.
    let job.file = tempname()
    call writefile(a:input, job.file)
    let job.handle = job_start(command, {'in_io': 'file', 'in_name': job.file,
          \ 'out_cb': {_, line -> a:on_line(line)},
          \ 'err_cb': {_, line -> add(job.errors, line)},
          \ 'close_cb': {_ -> s:count_down(job)},
          \ 'exit_cb': {_, status -> s:count_down(extend(job, {'status': status}))}})
  endif
  return job
endfunction

" With SIGTERM alone: jobstop() would follow it with SIGKILL, perhaps before the turn is aborted.
function! agentp#job#stop(job) abort
  if has('nvim')
    silent! call luaeval('vim.loop.kill(_A, "sigterm")', jobpid(a:job.handle))
  else
    call job_stop(a:job.handle)
  endif
endfunction

function! s:take_pieces(job, pieces) abort
  let lines = [a:job.unfinished . a:pieces[0]] + a:pieces[1:]
  let a:job.unfinished = remove(lines, -1)
  for line in lines
    call a:job.on_line(line)
  endfor
endfunction

" The exit and the end of the output come in either order.
function! s:count_down(job) abort
  let a:job.awaited -= 1
  if a:job.awaited > 0
    return
  endif
  if has_key(a:job, 'file')
    call delete(a:job.file)
  endif
  let reason = get(filter(a:job.errors, 'v:val =~# "^Error: "'), -1, 'Error: agentp ended with status ' . a:job.status)
  call a:job.on_end(a:job.status == 0 ? '' : reason[len('Error: '):])
endfunction
