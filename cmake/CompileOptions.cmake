# For code that takes far longer to optimise than to run, once it is instrumented.
set(cold_code "")
if(DLOPS_SANITIZE)
  set(cold_code -O0)
endif()

# The flags of every target in this project. They come after a parent project's, and so undo a
# -ffast-math there: Safe's bits depend on them.
function(dlops_compile_options target)
  set(cxx -Wall -Wextra -Wshadow -fno-fast-math -ffp-contract=off)
  set(cuda -fmad=false -ftz=false -prec-div=true -prec-sqrt=true --expt-relaxed-constexpr
           -Xcompiler=-Wall,-Wextra,-fno-fast-math,-ffp-contract=off)
  if(DLOPS_WERROR)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings -Xcompiler=-Werror)
  endif()
  if(DLOPS_SANITIZE)
    list(APPEND cxx -fsanitize=${DLOPS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${DLOPS_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
  # Linking with either flag adds start-up code that flushes denormals in the whole process.
  target_link_options(${target} PRIVATE -fno-fast-math -fno-unsafe-math-optimizations)
  # So does -Ofast, which only a later -O undoes.
  target_link_options(${target} PRIVATE -O2)
endfunction()
